"""Who trains, enrols and probes: lists, known databases, splits and their checks."""
