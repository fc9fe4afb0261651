"""Error rates, their uncertainty, subspace analysis and plots. Arrays in, arrays out."""
