"""Multi-region histograms (section 2.4)."""

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.differences import negated_l1


def histograms(region_counts: Array) -> Array:
    """Eq. 14 for each region, (P, G, C) to (P, GC). A region without vectors stays zero."""
    totals = region_counts.sum(2, keepdims=True)
    return (region_counts / np.where(totals > 0, totals, 1)).reshape(len(totals), -1)


def similarity(models: Array, probes: Array) -> Array:
    """Eq. 15 for every pair, negated so that a high score means a match."""
    scores = np.empty((len(models), len(probes)), np.float32)
    negated_l1(models, probes, scores)
    return scores
