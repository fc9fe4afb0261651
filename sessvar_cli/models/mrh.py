"""Multi-region histograms (section 2.4)."""

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel


def histograms(region_counts: Array) -> Array:
    """Eq. 14 for each region, (P, G, C) to (P, GC). A region without vectors stays zero."""
    totals = region_counts.sum(2, keepdims=True)
    return (region_counts / np.where(totals > 0, totals, 1)).reshape(len(totals), -1)


@kernel
def similarity(models: Array, probes: Array) -> Array:
    """Eq. 15 for every pair, negated so that a high score means a match."""
    scores = np.empty((len(models), len(probes)), np.float32)
    for start in range(0, len(probes), 32):  # these probes stay in the cache while the models pass
        for i in range(len(models)):
            for j in range(start, min(start + 32, len(probes))):
                distance = np.float32(0)
                for k in range(models.shape[1]):
                    distance += abs(models[i, k] - probes[j, k])
                scores[i, j] = -distance
    return scores
