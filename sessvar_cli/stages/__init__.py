"""One declaration per stage: its inputs, its config keys and its work."""
