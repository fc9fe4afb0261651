"""A Gaussian mixture with diagonal covariances (eq. 1), and its statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, ArrayModel, BadArgument
from sessvar_cli.kernels.posteriors import CUT, IMPOSSIBLE, Mixture, weighted_sums

APART = 10  # where the means vary this much more than a component does, one dimension can rule components out


class Moments(NamedTuple):
    """Posterior-weighted sums over vectors, measured from the mixture's centre."""

    sums: Array  # (C, 1 + M) or (C, 1 + 2M): of 1, of o and of o^2
    region_counts: Array  # (G, C)
    log_likelihood: float

    @property
    def counts(self) -> Array:
        return self.sums[:, 0]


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
    def _centred(self) -> Array:
        return self.means - self.centre

    @cached_property
    def _for_kernel(self) -> Mixture:
        means = self._centred
        peaks = np.log(self.weights) - np.log(2 * np.pi * self.variances).sum(1) / 2
        scales = np.sqrt(0.5 / self.variances)
        scalings = np.stack([scales, -scales * means], axis=2).astype(np.float32)
        axes = np.flatnonzero(self.weights @ means**2 > APART * (self.weights @ self.variances))
        return Mixture(
            centre=self.centre,
            peaks=np.append(peaks, IMPOSSIBLE).clip(IMPOSSIBLE).astype(np.float32),
            scalings=np.pad(scalings, [(0, 1), (0, 0), (0, 0)]),
            axes=axes,
            along=np.ascontiguousarray(scalings[:, axes].transpose(1, 2, 0)),
        )

    def moments(self, vectors: Array, order: int, regions: Array | None = None, cut: float = CUT) -> Moments:
        """Sums of powers up to `order` (-1 for none) of vectors (T, M). A cut of 0 assigns as k-means does."""
        dims = self.means.shape[1]
        vectors = np.ascontiguousarray(vectors, np.float32)
        if vectors.ndim != 2 or vectors.shape[1] != dims:
            raise BadArgument(f"expected vectors of shape (T, {dims}), not {vectors.shape}")
        if not np.isfinite(np.vdot(vectors, vectors)):  # faster than looking at each
            raise BadArgument("vectors must hold finite numbers, whose squares are finite in float32")
        if regions is not None and regions.shape != (len(vectors),):
            raise BadArgument(f"{len(regions)} regions do not match {len(vectors)} vectors")
        regions = np.asarray([] if regions is None else regions, np.uint8)
        return Moments(*weighted_sums(self._for_kernel, vectors, regions, max(0, 1 + order * dims), min(cut, CUT)))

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
        return sums[:, 0], sums[:, 1:] - sums[:, :1] * self._centred, region_counts
