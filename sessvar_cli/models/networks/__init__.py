"""Embedding networks: Kim et al.'s orthogonal vector pooling, and its baselines. Needs PyTorch.

Inputs are (S, F, T): samples by filterbanks by frames. A face's rows stand in for frames.
"""
