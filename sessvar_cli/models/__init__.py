"""Gaussian mixtures, factor analysis and the models built on them. Arrays in, arrays out."""
