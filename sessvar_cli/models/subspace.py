"""The factor-analysis core: posterior, accumulate, update.

U, V and the total-variability matrix are each a Subspace. They differ only in the statistics they are given.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, ArrayModel
from sessvar_cli.kernels import symmetric
from sessvar_cli.models.corpus import Map
from sessvar_cli.models.statistics import Sessions, Statistics

RIDGE = 2e-7  # of a matrix's trace: the rounding of its float32 sums must not leave it indefinite
SOLVE_CHUNK = 64  # components per task of an update


class Posterior(NamedTuple):
    mean: Array  # (S, R): E[x]
    second: Array  # (S, packed): E[x x'], eq. 36 and 37
    gain: float  # the log-likelihood that the offsets add, net of their prior


class Accumulator(NamedTuple):
    """The two sides of eq. 32 and 33. Accumulators of different batches add."""

    left: Array  # (C, packed): the sum of N E[x x']
    right: Array  # (CM, R): the sum of f E[x]'
    second: Array  # (packed,): the sum of E[x x']
    rows: float
    gain: float
    vectors: float


@dataclass(frozen=True, eq=False)
class Subspace(ArrayModel):
    basis: Array  # (C, M, R) float32
    variances: Array  # (C, M): the UBM's

    @classmethod
    def random(cls, variances: Array, rank: int, rng: np.random.Generator) -> "Subspace":
        return cls(rng.standard_normal((*variances.shape, rank), np.float32), variances)

    @property
    def rank(self) -> int:
        return self.basis.shape[2]

    @cached_property
    def _scaled(self) -> Array:
        """inv(Sigma) U, (C, M, R)"""
        return self.basis / self.variances[..., None].astype(self.basis.dtype)

    @cached_property
    def _gram(self) -> Array:
        """U' inv(Sigma) U of each component, (C, packed)"""
        parts = [slice(c, c + 8) for c in range(0, len(self.basis), 8)]
        return np.concatenate([symmetric.pack(self.basis[part].mT @ self._scaled[part]) for part in parts])

    @cached_property
    def _in_float64(self) -> "Subspace":
        return Subspace(self.basis.astype(np.float64), self.variances)

    def posterior(self, stats: Statistics) -> Posterior:
        """Eq. 29 and 30: x = inv(I + U' inv(Sigma) N U) U' inv(Sigma) f, for every row at once.

        Rows whose matrices are too ill-conditioned for float32 are done again in float64.
        """
        mean, second, gain, sound = self._posterior(stats.counts, stats.first)
        if not sound.all():
            again = self._in_float64._posterior(stats.counts[~sound], stats.first[~sound])
            mean[~sound], second[~sound], gain[~sound], _ = again
        return Posterior(mean, second, float(gain.sum(dtype=np.float64)))

    def _posterior(self, counts: Array, first: Array) -> tuple[Array, Array, Array, Array]:
        projected = first.reshape(len(first), -1) @ self._scaled.reshape(-1, self.rank)
        mean, matrices, sound = np.empty_like(projected), counts @ self._gram, np.empty(len(first), bool)
        matrices[:, symmetric.diagonal(self.rank)] += 1
        with np.errstate(all="ignore"):  # an unsound row may overflow
            for rows in symmetric.chunks(matrices):
                covariance, sound[rows] = symmetric.invert(symmetric.unpack(matrices[rows]))
                mean[rows] = (covariance @ projected[rows, :, None])[..., 0]
                matrices[rows] = symmetric.pack(covariance)
            symmetric.add_outer(matrices, mean)
            return mean, matrices, np.vecdot(mean, projected) / 2, sound

    def offsets(self, latent: Array) -> Array:
        """U x, (S, R) to (S, C, M)"""
        return (latent @ self.basis.reshape(-1, self.rank).T).reshape(len(latent), *self.variances.shape)

    def removed(self, sessions: Sessions, latent: Array) -> Statistics:
        """Each person's f - sum of N U x over their sessions, as in eq. 30 and 31. N x is summed before U applies."""
        counts, people = sessions.stats.counts, sessions.people
        weighted = np.empty((len(people.counts), len(self.basis), self.rank), np.float32)
        for person, rows in enumerate(sessions.rows):
            np.dot(counts[rows].T, latent[rows], weighted[person])
        return Statistics(people.counts, people.first - (weighted.swapaxes(0, 1) @ self.basis.mT).swapaxes(0, 1))

    def explain(self, stats: Statistics) -> Array:
        """U E[x]: the part of each row's offset that lies in this subspace, (S, C, M)."""
        return self.offsets(self.posterior(stats).mean)

    def accumulate(self, stats: Statistics, posterior: Posterior | None = None) -> Accumulator:
        """`stats` is the residual after every other offset; `posterior` defaults to that of the same rows."""
        mean, second, gain = posterior or self.posterior(stats)
        right = stats.first.reshape(len(mean), -1).T @ mean
        vectors = stats.counts.sum(dtype=np.float64)
        return Accumulator(stats.counts.T @ second, right, second.sum(0), len(mean), gain, vectors)

    def update(self, total: Accumulator, map: Map = map) -> "Subspace":
        """Solve eq. 32 or 33 for every component."""
        right = total.right.reshape(self.basis.shape)
        parts = [slice(c, c + SOLVE_CHUNK) for c in range(0, len(right), SOLVE_CHUNK)]
        solved = map(_solve, [(total.left[part], right[part]) for part in parts])
        return Subspace(np.concatenate(list(solved)), self.variances)

    def whitened(self, total: Accumulator) -> "Subspace":
        """The minimum-divergence step: fold the latent variables' spread into the basis, so it is I again."""
        spread = np.linalg.cholesky(symmetric.unpack(total.second[None])[0] / total.rows)
        return Subspace(self.basis @ spread.astype(np.float32), self.variances)


def _solve(sides: tuple[Array, Array]) -> Array:
    """U_c = right inv(left). A component that few samples use is close to singular, and takes the stable route.

    One that no sample uses gets zeros.
    """
    packed, right = sides
    diagonal = symmetric.diagonal(right.shape[2])
    ridge = RIDGE * packed[:, diagonal].sum(1, keepdims=True) + 1e-30
    left, basis, sound = packed.astype(np.float32), right.astype(np.float32), np.empty(len(right), bool)
    left[:, diagonal] += ridge
    with np.errstate(all="ignore"):  # an unsound inverse may overflow
        for part in symmetric.chunks(left):
            inverse, sound[part] = symmetric.invert(symmetric.unpack(left[part]))
            basis[part] = basis[part] @ inverse
    if not sound.all():
        basis[~sound] = np.linalg.solve(symmetric.unpack(left[~sound]).astype(np.float64), right[~sound].mT).mT
    return basis
