"""The kinds of artifact, each with its inputs, its config keys and its work. They name no system and no modality."""
