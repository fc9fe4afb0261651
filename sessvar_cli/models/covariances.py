"""A sample as the logarithms of its vectors' covariances, with the session's share of them scaled down.

A mixture of diagonal Gaussians cannot see how the dimensions vary together, so this errs differently, and fuses well.
K is the number of classes of vector, and R the size of one class's descriptor.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # its special loads on first use

from sessvar_cli.arrays import Array, ArrayModel
from sessvar_cli.models.statistics import sum_by_owner

PRIOR = 30  # vectors' worth of the training set's covariance in each sample's, which may be singular
TINY = 1e-6  # of the largest variance; a direction with less holds only rounding
SHARPNESS = 3  # of the borders between classes, for each deviation
LOW = -0.5  # deviations of the second dimension, below which a vector is in a class of its own


def moments(centred: Array) -> Array:
    """Each class's sum of z z', where z is a vector less the sample's mean, with a 1 appended: (K, M + 1, M + 1)."""
    extended = np.column_stack([centred, np.ones(len(centred))])
    return np.array([extended.T * weights @ extended for weights in _classes(centred)])


def whitening(pooled: Array) -> Array:
    """The triangular matrices that make the mean of these summed `moments` I, and leave the appended 1 as it is."""
    mean = pooled / pooled[:, -1:, -1:]
    mean += np.eye(mean.shape[1]) * (TINY * mean + 1e-12)
    return np.flip(np.linalg.inv(np.linalg.cholesky(np.flip(mean, (1, 2)))), (1, 2))


def describe(means: Array, sums: Array, whiten: Array) -> Array:
    """From samples' means (S, M) and `moments`: the upper half of each whitened moment's logarithm, (S, K, R)."""
    size = whiten.shape[1]
    smoothed = (whiten @ sums @ whiten.mT + PRIOR * np.eye(size)) / (sums[..., -1:, -1:] + PRIOR)
    values, axes = np.linalg.eigh(smoothed)
    logarithms = axes * np.log(np.maximum(values, TINY))[..., None, :] @ axes.mT
    logarithms[:, 0, :-1, -1] = means @ whiten[0, :-1, :-1].T  # where the whole's offset from its mean, 0, would be
    rows, columns = np.triu_indices(size)
    return logarithms[..., rows[:-1], columns[:-1]]


class Scatter(NamedTuple):
    """Sums over descriptors (S, K, R), which add across batches of whole people."""

    samples: float
    total: Array  # (K, R)
    squares: Array  # (K, R)
    within: Array  # (K, R, R): about each person's mean

    @classmethod
    def of(cls, descriptors: Array, person: Array) -> "Scatter":
        _, person, counts = np.unique(person, return_inverse=True, return_counts=True)
        means = sum_by_owner(descriptors, person) / counts[:, None, None] if len(person) else descriptors
        residuals = np.ascontiguousarray((descriptors - means[person]).swapaxes(0, 1))
        return cls(len(descriptors), descriptors.sum(0), np.square(descriptors).sum(0), residuals.mT @ residuals)


@dataclass(frozen=True, eq=False)
class Compensation(ArrayModel):
    centre: Array  # (K, R)
    projection: Array  # (K, R, R)

    @classmethod
    def fit(cls, scatter: Scatter, shrinkage: float) -> "Compensation":
        """Each value is standardised. WCCN follows, with its covariance moved by `shrinkage` towards a sphere."""
        centre = scatter.total / scatter.samples
        variances = scatter.squares / scatter.samples - centre**2
        scale = np.where(variances > TINY * variances.max(), np.maximum(variances, 1e-30) ** -0.5, 0)[..., None]
        values, axes = np.linalg.eigh(scale * scatter.within / scatter.samples * scale.mT)
        shrunk = (1 - shrinkage) * values + shrinkage * np.maximum(values.mean(1, keepdims=True), TINY)
        return cls(centre, (scale * axes / np.sqrt(shrunk)[:, None]).astype(np.float32))

    def __call__(self, descriptors: Array) -> Array:
        """(S, K, R) to embeddings (S, KR)."""
        centred = np.ascontiguousarray((descriptors - self.centre).swapaxes(0, 1), np.float32)
        return np.hstack(list(centred @ self.projection))


def _classes(centred: Array) -> Array:
    """Each vector's weight (K, T) in the whole, and in three soft classes by the second and third dimensions.

    Of cepstra these are the spectrum's tilt and its bend, which roughly part fricatives from two kinds of vowel.
    """
    tilt, bend = (centred[:, 1:3] / (centred[:, 1:3].std(0) + 1e-30)).T
    high = scipy.special.expit(SHARPNESS * (tilt - LOW))
    bent = scipy.special.expit(SHARPNESS * bend)
    return np.array([np.ones(len(centred)), high * bent, high * (1 - bent), 1 - high])
