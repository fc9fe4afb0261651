"""Submitting stages to Slurm."""
