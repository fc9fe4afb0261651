"""A Gaussian mixture with diagonal covariances (eq. 1), and its statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, ArrayModel, BadArgument
from sessvar_cli.kernels.posteriors import CUT, aligned_zeros, weighted_sums
from sessvar_cli.kernels.simd import WORD


class Moments(NamedTuple):
    """Posterior-weighted sums over vectors, measured from the mixture's centre."""

    sums: Array  # (C, 1 + M) or (C, 1 + 2M): of 1, of o and of o^2
    region_counts: Array  # (G, C)
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class GMM(ArrayModel):
    weights: Array  # (C,)
    means: Array  # (C, M)
    variances: Array  # (C, M)

    @cached_property
    def centre(self) -> Array:
        """The overall mean (M,). Measuring from it keeps o^2 small enough for float32."""
        return (self.weights @ self.means).astype(np.float32)

    @cached_property
    def natural(self) -> Array:
        """log(weight x density) = [1, o, o^2] @ natural, in panels (1 + 2M, WORD) of components.

        The last panel is filled up with impossible components.
        """
        (components, dims), means = self.means.shape, self.means - self.centre
        log_norm = np.log(2 * np.pi * self.variances) + means**2 / self.variances
        rows = np.zeros((components + -components % WORD, 1 + 2 * dims))
        rows[:components] = np.column_stack(
            [np.log(self.weights) - log_norm.sum(1) / 2, means / self.variances, -0.5 / self.variances]
        )
        rows[components:, 0] = -1e30
        panels = aligned_zeros(rows.size).reshape(-1, 1 + 2 * dims, WORD)
        panels[:] = rows.reshape(len(panels), WORD, -1).mT
        return panels

    def moments(self, vectors: Array, order: int, regions: Array | None = None, cut: float = CUT) -> Moments:
        """Sums of powers up to `order` (-1 for none) of vectors (T, M). A cut of 0 assigns as k-means does."""
        components, dims = self.means.shape
        vectors = np.ascontiguousarray(vectors, np.float32)
        if vectors.ndim != 2 or vectors.shape[1] != dims:
            raise BadArgument(f"expected vectors of shape (T, {dims}), not {vectors.shape}")
        if not np.isfinite(np.vdot(vectors, vectors)):  # faster than looking at each
            raise BadArgument("vectors must hold finite numbers, whose squares are finite in float32")
        if regions is None:
            regions = np.empty(0, np.uint8)
        elif len(regions) != len(vectors):
            raise BadArgument(f"{len(regions)} regions do not match {len(vectors)} vectors")
        regions = regions.astype(np.uint8)
        counts = np.zeros((int(regions.max(initial=0)) + 1, len(self.natural) * WORD))
        width = max(0, 1 + order * dims)
        sums, total = weighted_sums(vectors, self.centre, self.natural, min(cut, CUT), width, regions, counts)
        return Moments(sums[:components], counts[:, :components], total)

    def log_likelihood(self, vectors: Array) -> float:
        """The logarithm of eq. 1, summed over vectors (T, M)."""
        return self.moments(vectors, order=-1).log_likelihood

    def statistics(self, vectors: Array, regions: Array | None = None) -> tuple[Array, Array, Array]:
        """One sample's statistics.

        Args:
            vectors: Its feature vectors (T, M).
            regions: The region of each vector (T,), numbered from 0; by default there is one.

        Returns:
            The counts (C,) of eq. 2, the centred first-order sums (C, M) of eq. 9, and each region's counts (G, C).
        """
        sums, region_counts, _ = self.moments(vectors, order=1, regions=regions)
        counts = sums[:, 0]
        return counts, sums[:, 1:] - counts[:, None] * (self.means - self.centre), region_counts
