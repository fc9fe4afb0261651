"""Packing a trained system, and using it on new samples."""
