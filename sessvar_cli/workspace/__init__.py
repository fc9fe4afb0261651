"""Keyed artifacts on disk, and the executors that fill them."""
