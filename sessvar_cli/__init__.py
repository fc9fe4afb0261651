"""Session variability modelling for biometric verification."""

__version__ = "0.1.0"
