"""Compensation of fixed-length embeddings: whitening, length normalisation, LDA, WCCN and PLDA."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, ArrayModel

PLDA_ITERATIONS = 10


@dataclass(frozen=True, eq=False)
class Backend(ArrayModel):
    mean: Array  # (R,)
    whitening: Array  # (R, R)
    projection: Array  # (R, R'): LDA, then WCCN

    @classmethod
    def fit(cls, vectors: Array, person: Array, lda: int | None, wccn: bool, shrinkage: float) -> "Backend":
        """From embeddings (S, R) and their people, numbered from 0."""
        mean = vectors.mean(0, dtype=np.float64)
        whitening = _inverse_root(_shrunk(_covariance(vectors - mean), shrinkage))
        within, between = scatter(unit((vectors - mean) @ whitening), person)
        within, projection = _shrunk(within, shrinkage), np.eye(len(mean))
        if lda:
            projection = unit(_diagonalise(within, between)[1][:, :lda].T).T
        if wccn:
            projection = projection @ _inverse_root(projection.T @ within @ projection)
        return cls(mean, whitening, projection)

    def __call__(self, vectors: Array) -> Array:
        """(S, R) to unit vectors (S, R')."""
        return unit(unit((vectors - self.mean) @ self.whitening) @ self.projection)


@dataclass(frozen=True, eq=False)
class PLDA(ArrayModel):
    """The two-covariance model, in axes where sessions have covariance I and people diag(between)."""

    centre: Array  # (R,)
    axes: Array  # (R, R)
    between: Array  # (R,)

    @classmethod
    def fit(cls, vectors: Array, person: Array, shrinkage: float) -> "PLDA":
        """EM as in Kaldi's PldaEstimator, for Ioffe's "Probabilistic Linear Discriminant Analysis" (2006).

        Both covariances are then shrunk, since few people span only a few directions.
        """
        counts = np.bincount(person)[:, None]
        means = _means(vectors, person)
        centre = means.mean(0)
        about_means, between = scatter(vectors, person)
        within = about_means
        for _ in range(PLDA_ITERATIONS):
            people = _Identities.estimate(means - centre, counts, within, between)
            between = _covariance(people.expected) + people.uncertainty(np.ones(len(counts)))
            offsets = (means - centre - people.expected) * np.sqrt(counts / counts.mean())
            within = about_means + _covariance(offsets) + people.uncertainty(counts[:, 0])
        variances, axes = _diagonalise(_shrunk(within, shrinkage), _shrunk(between, shrinkage))
        return cls(centre, axes, variances)

    def model_terms(self, means: Array, counts: Array) -> Array:
        """Coefficients whose product with `probe_terms` is the log-likelihood ratio, (P, 1 + 2R).

        `means` (P, R) are the averages of `counts` (P,) enrolment vectors each.
        """
        posterior = self.between / (1 + counts[:, None] * self.between)
        expected = counts[:, None] * posterior * ((means - self.centre) @ self.axes)
        same, other = 1 + posterior, 1 + self.between
        constant = (np.log(other / same) - expected**2 / same).sum(1) / 2
        return np.column_stack([constant, expected / same, (1 / other - 1 / same) / 2])

    def probe_terms(self, vectors: Array) -> Array:
        rotated = (vectors - self.centre) @ self.axes
        return np.column_stack([np.ones(len(rotated)), rotated, rotated**2])


class _Identities(NamedTuple):
    """PLDA's E-step: the posterior of each person's true mean."""

    expected: Array  # (P, R)
    variances: Array  # (P, R), along the axes that make both covariances diagonal
    from_axes: Array  # (R, R)

    @classmethod
    def estimate(cls, means: Array, counts: Array, within: Array, between: Array) -> "_Identities":
        prior, axes = _diagonalise(_shrunk(within, 1e-6), between)
        variances = prior / (1 + counts * prior)
        from_axes = np.linalg.inv(axes)
        return cls((counts * variances * (means @ axes)) @ from_axes, variances, from_axes)

    def uncertainty(self, weights: Array) -> Array:
        """The weighted mean of the posterior covariances."""
        return self.from_axes.T * np.average(self.variances, 0, weights) @ self.from_axes


def unit(vectors: Array) -> Array:
    """Length normalisation of each row. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def scatter(vectors: Array, person: Array) -> tuple[Array, Array]:
    """The within- and between-class covariances."""
    means = _means(vectors, person)
    return _covariance(vectors - means[person]), _covariance(means - means.mean(0))


def _means(vectors: Array, person: Array) -> Array:
    sums = np.zeros((person.max() + 1, vectors.shape[1]))
    np.add.at(sums, person, vectors)
    return sums / np.bincount(person)[:, None]


def _covariance(centred: Array) -> Array:
    return centred.T @ centred / len(centred)


def _shrunk(covariance: Array, share: float) -> Array:
    """Moved part of the way to a multiple of I with the same trace."""
    level = max(np.trace(covariance) / len(covariance), 1e-12)
    return (1 - share) * covariance + max(share, 1e-9) * level * np.eye(len(covariance))


def _inverse_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return vectors / np.sqrt(values) @ vectors.T


def _diagonalise(within: Array, between: Array) -> tuple[Array, Array]:
    """Axes in which `within` is I and `between` is diagonal, with that diagonal, largest first."""
    root = _inverse_root(within)
    values, vectors = np.linalg.eigh(root @ between @ root)
    return np.maximum(values[::-1], 0), root @ vectors[:, ::-1]
