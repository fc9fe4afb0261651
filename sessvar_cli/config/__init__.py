"""The settings of an experiment: their names and limits, and how they are read."""
