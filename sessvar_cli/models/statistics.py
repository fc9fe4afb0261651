"""Baum-Welch statistics of many samples, and their grouping by person."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from sessvar_cli.arrays import Array, BadArgument, checked
from sessvar_cli.kernels.differences import subtract_offsets


@dataclass(frozen=True, eq=False)
class Statistics:
    """The statistics of S samples, as `GMM.statistics` gives them for one. They are kept in float32."""

    counts: Array  # (S, C): N of eq. 2
    first: Array  # (S, C, M): f - N m, eq. 9

    def __post_init__(self) -> None:
        for name in ("counts", "first"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), np.float32))
        if self.first.ndim != 3 or self.first.shape[:2] != self.counts.shape:
            raise BadArgument(f"expected counts (S, C) and sums (S, C, M), not {self.counts.shape}, {self.first.shape}")

    def minus(self, offsets: Array, owner: Array | None = None) -> "Statistics":
        """f - N offset: the statistics about shifted means. Row s uses offsets[s], or offsets[owner[s]]."""
        rows = np.arange(len(self.counts)) if owner is None else owner
        if offsets.shape[1:] != self.first.shape[1:] or rows.max(initial=-1) >= len(offsets):
            raise ValueError(f"offsets {offsets.shape} do not match statistics {self.first.shape}")
        shifted = np.empty_like(self.first)
        subtract_offsets(self.first, self.counts, np.ascontiguousarray(offsets, np.float32), rows, shifted)
        return Statistics(self.counts, shifted)

    def summed(self, owner: Array) -> "Statistics":
        """The sums of eq. 8 and 10 over the rows of each owner."""
        return Statistics(sum_by_owner(self.counts, owner), sum_by_owner(self.first, owner))


@dataclass(frozen=True, eq=False)
class Sessions:
    """Samples, each one session of a person. `owner` (S,) numbers the people from 0, in ascending order."""

    stats: Statistics
    owner: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "owner", checked_owner(self.owner, len(self.stats.counts)))
        if (np.diff(self.owner) < 0).any():
            raise BadArgument("the owners are not in ascending order: use Sessions.sorted")

    @classmethod
    def sorted(cls, stats: Statistics, owner: Array) -> "Sessions":
        """From samples in any order."""
        owner = checked_owner(owner, len(stats.counts))
        if (np.diff(owner) >= 0).all():
            return cls(stats, owner)
        order = owner.argsort(kind="stable")
        return cls(Statistics(stats.counts[order], stats.first[order]), owner[order])

    @cached_property
    def people(self) -> Statistics:
        return self.stats.summed(self.owner)

    @property
    def rows(self) -> list[slice]:
        """Of each person."""
        return [slice(*pair) for pair in pairwise(self.owner.searchsorted(np.arange(self.owner[-1] + 2)))]


def checked_owner(owner: Array, samples: int) -> Array:
    """One number for each sample, which together run from 0 without a gap."""
    owner = checked(owner, "owner", samples)
    if owner.dtype.kind not in "iu" or owner.min() < 0 or owner.max() >= samples or not np.bincount(owner).all():
        raise BadArgument("owner must hold whole numbers that run from 0 without a gap")
    return owner.astype(np.int64, copy=False)


def sum_by_owner(values: Array, owner: Array) -> Array:
    """Sum the rows of each owner, (S, ...) to (P, ...)."""
    owner = checked_owner(owner, len(values))
    if np.array_equal(owner, np.arange(len(owner))):
        return values
    members = np.arange(owner.max() + 1)[:, None] == owner
    return (members.astype(values.dtype) @ values.reshape(len(owner), -1)).reshape(-1, *values.shape[1:])
