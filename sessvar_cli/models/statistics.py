"""Baum-Welch statistics of many samples, and their grouping by person."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel


@dataclass(frozen=True, eq=False)
class Statistics:
    counts: Array  # (S, C) float32: N of eq. 2
    first: Array  # (S, C, M) float32: f - N m, eq. 9

    def minus(self, offsets: Array, owner: Array | None = None) -> "Statistics":
        """f - N offset: the statistics about shifted means. Row s uses offsets[s], or offsets[owner[s]]."""
        rows = np.arange(len(self.counts)) if owner is None else owner
        if offsets.shape[1:] != self.first.shape[1:] or rows.max(initial=-1) >= len(offsets):
            raise ValueError(f"offsets {offsets.shape} do not match statistics {self.first.shape}")
        shifted = np.empty_like(self.first)
        _subtract(self.first, self.counts, offsets, rows, shifted)
        return Statistics(self.counts, shifted)

    def pooled(self, owner: Array) -> "Statistics":
        """The sums of eq. 8 and 10 over the rows of each owner."""
        return Statistics(pool(self.counts, owner), pool(self.first, owner))


@dataclass(frozen=True, eq=False)
class Sessions:
    """Samples, each one session of a person. `owner` (S,) numbers the people from 0, in ascending order."""

    stats: Statistics
    owner: Array

    @cached_property
    def people(self) -> Statistics:
        return self.stats.pooled(self.owner)

    @property
    def rows(self) -> list[slice]:
        """Of each person."""
        return [slice(*pair) for pair in pairwise(self.owner.searchsorted(np.arange(self.owner[-1] + 2)))]


def pool(values: Array, owner: Array) -> Array:
    """Sum the rows of each owner, (S, ...) to (P, ...)."""
    if owner[-1] + 1 == len(owner):
        return values
    members = np.arange(owner[-1] + 1)[:, None] == owner
    return (members.astype(values.dtype) @ values.reshape(len(owner), -1)).reshape(-1, *values.shape[1:])


@kernel
def _subtract(first: Array, counts: Array, offsets: Array, rows: Array, shifted: Array) -> None:
    _, components, dims = first.shape
    spread = np.empty((components, dims), first.dtype)  # one long loop vectorises; many short ones do not
    for s in range(len(first)):
        for c in range(components):
            spread[c] = counts[s, c]
        f, n, offset, into = first[s].ravel(), spread.ravel(), offsets[rows[s]].ravel(), shifted[s].ravel()
        for i in range(len(f)):
            into[i] = f[i] - n[i] * offset[i]
