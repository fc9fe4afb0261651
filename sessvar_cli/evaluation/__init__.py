"""Error rates, their uncertainty, and subspace analysis. Arrays in, arrays out."""
