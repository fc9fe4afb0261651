"""Differences that NumPy would take through large temporary arrays."""

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel


@kernel
def negated_l1(models: Array, probes: Array) -> Array:
    """Minus the L1 distance between every model and every probe."""
    scores = np.empty((len(models), len(probes)), np.float32)
    for start in range(0, len(probes), 32):  # these probes stay in the cache while the models pass
        for i in range(len(models)):
            for j in range(start, min(start + 32, len(probes))):
                distance = np.float32(0)
                for k in range(models.shape[1]):
                    distance += abs(models[i, k] - probes[j, k])
                scores[i, j] = -distance
    return scores


@kernel
def subtract_offsets(first: Array, counts: Array, offsets: Array, rows: Array, shifted: Array) -> None:
    """shifted[s] = first[s] - counts[s] offsets[rows[s]]"""
    _, components, dims = first.shape
    spread = np.empty((components, dims), first.dtype)  # one long loop vectorises; many short ones do not
    for s in range(len(first)):
        for c in range(components):
            spread[c] = counts[s, c]
        f, n, offset, into = first[s].ravel(), spread.ravel(), offsets[rows[s]].ravel(), shifted[s].ravel()
        for i in range(len(f)):
            into[i] = f[i] - n[i] * offset[i]
