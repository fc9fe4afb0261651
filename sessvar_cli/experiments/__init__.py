"""A config's graph of artifacts, and what spans several: sweeps, history and cleaning up."""
