"""Slow, obvious float64 versions of the paper's equations."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from sessvar_cli.models.factor import FactorModel
from sessvar_cli.models.gmm import GMM
from sessvar_cli.models.statistics import Statistics


def random_gmm(rng, components, dims):
    weights = rng.uniform(0.5, 1, components)
    return GMM(weights / weights.sum(), rng.normal(size=(components, dims)), rng.uniform(0.3, 1.5, (components, dims)))


def random_factors(rng, variances, n_x, n_y):
    U, V = (0.4 * rng.standard_normal((*variances.shape, rank), np.float32) for rank in (n_x, n_y))
    return FactorModel(variances, rng.uniform(0.2, 0.6, variances.shape), U, V)


def random_statistics(rng, samples, shape):
    counts = rng.uniform(0, 6, (samples, shape[0])).astype(np.float32)
    return Statistics(counts, (rng.normal(size=(samples, *shape)) * counts[..., None]).astype(np.float32))


def log_joint(gmm, vectors):
    squares = (vectors[:, None].astype(np.float64) - gmm.means) ** 2 / gmm.variances
    return np.log(gmm.weights) - (squares + np.log(2 * np.pi * gmm.variances)).sum(2) / 2


def log_likelihood(gmm, vectors):
    return logsumexp(log_joint(gmm, vectors), axis=1).sum()


def posteriors(gmm, vectors):
    logs = log_joint(gmm, vectors)
    return np.exp(logs - logsumexp(logs, axis=1, keepdims=True))


def statistics(gmm, vectors):
    gamma = posteriors(gmm, vectors)
    return gamma.sum(0), gamma.T @ vectors - gamma.sum(0)[:, None] * gmm.means


def latent(basis, variances, counts, first):
    """Eq. 29 and 37 for one sample: the mean and the covariance."""
    U, n = basis.reshape(variances.size, -1).astype(np.float64), counts.repeat(variances.shape[1])
    covariance = np.linalg.inv(np.eye(U.shape[1]) + U.T @ np.diag(n / variances.ravel()) @ U)
    return covariance @ U.T @ (first / variances).ravel(), covariance


def joint_client_offset(model, stats):
    """Eq. 27 as one dense system."""
    size, sessions = model.variances.size, len(stats.counts)
    U, V = (basis.reshape(size, -1) for basis in (model.U, model.V))
    client = np.hstack([np.diag(model.D.ravel()), V])
    A = np.hstack([np.vstack([client] * sessions), block_diag(*[U] * sessions)])
    precision = np.tile(1 / model.variances.ravel(), sessions)
    n = stats.counts.repeat(model.variances.shape[1], axis=1).ravel()
    solution = np.linalg.solve(np.eye(A.shape[1]) + A.T * (n * precision) @ A, A.T @ (precision * stats.first.ravel()))
    return (client @ solution[: client.shape[1]]).reshape(model.variances.shape)


def update(counts, residuals, means, covariances):
    """Eq. 32 and 33."""
    seconds = covariances + means[:, :, None] * means[:, None]
    left, right = np.einsum("sc,sij->cij", counts, seconds), np.einsum("scm,sr->cmr", residuals, means)
    return right @ np.linalg.inv(left)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
