"""The identity splits of the known databases."""
