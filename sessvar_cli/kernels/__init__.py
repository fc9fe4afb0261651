"""Compiled loops, where they beat the libraries."""
