"""Differences that NumPy would take through large temporary arrays."""

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel
from sessvar_cli.kernels.simd import LANES, load, store, zeros


@kernel
def negated_l1(models: Array, probes: Array, scores: Array) -> None:
    """scores[i, j] = minus the L1 distance between model i and probe j"""
    for start in range(0, len(probes), 32):  # these probes stay in the cache while the models pass
        for i in range(len(models)):
            for j in range(start, min(start + 32, len(probes))):
                distance = np.float32(0)
                for k in range(models.shape[1]):
                    distance += abs(models[i, k] - probes[j, k])
                scores[i, np.uint64(j)] = -distance


@kernel
def subtract_offsets(first: Array, counts: Array, offsets: Array, rows: Array, shifted: Array) -> None:
    """shifted[s] = first[s] - counts[s] offsets[rows[s]], of contiguous float32 arrays"""
    samples, components, dims = first.shape
    zero = zeros(first, LANES)
    # Whole vectors run on into the next component, which then overwrites that. The last few go value by value.
    safe = components - LANES
    for s in range(samples):
        for c in range(components):
            own = (s * components + c) * dims
            shared = (rows[s] * components + c) * dims
            if c < safe:
                for m in range(0, dims, LANES):
                    store(shifted, own + m, load(zero, first, own + m) - load(zero, offsets, shared + m) * counts[s, c])
            else:
                for m in range(dims):
                    shifted[s, c, m] = first[s, c, m] - offsets[rows[s], c, m] * counts[s, c]
