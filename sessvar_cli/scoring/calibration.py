"""Calibration to log-likelihood ratios, and fusion: both are one logistic regression."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array

FOLDS = 5
PRIOR_TRIALS = 2.0  # how firmly the weights are drawn together, in trials of the rarer class
MAX_TRIALS = 2_000_000  # of each class in a fit; more are thinned evenly


@dataclass(frozen=True, eq=False)
class Calibration:
    weights: Array  # (systems,)
    offset: Array  # ()

    def __call__(self, scores: Array) -> Array:
        """(N, systems) to natural-log likelihood ratios (N,)."""
        return (scores @ self.weights.astype(scores.dtype)) + scores.dtype.type(self.offset)


def fit(scores: Array, genuine: Array) -> Calibration:
    """Minimise Cllr over scores (N, systems). Trials with a NaN are left out.

    Softened labels, after Platt, keep the weights finite when the classes do not overlap. A prior draws the
    systems' weights together, which keeps a small dev set from setting them against each other.
    """
    usable = ~np.isnan(scores).any(1)
    positive, negative = (_thinned(scores[usable & (genuine == label)]) for label in (True, False))
    centre, scale = negative.mean(0), np.where(np.ptp(negative, axis=0) > 0, negative.std(0), 1)
    sizes = np.array([len(positive), len(negative)])
    doubt = 0.5 / (sizes.min() + 2)
    inputs = (np.concatenate([positive, negative]) - centre) / scale
    prior = np.pad(np.eye(len(scale)) - 1 / len(scale), (1, 0)) * PRIOR_TRIALS / sizes.min()
    solution = _logistic_regression(inputs, np.repeat([1 - doubt, doubt], sizes), np.repeat(0.5 / sizes, sizes), prior)
    return Calibration(solution[1:] / scale, np.asarray(solution[0] - centre / scale @ solution[1:]))


def cross_validate(scores: Array, model_person: Array, probe_person: Array) -> Array:
    """Fuse each trial with weights fitted on no trial of its model's person.

    With so few people that a fold leaves only one class, the plain mean stands in: it has no weights to fit.
    """
    genuine, fused = model_person == probe_person, np.empty(len(scores), scores.dtype)
    for fold in range(FOLDS):
        held = model_person % FOLDS == fold
        others = ~held & (probe_person % FOLDS != fold) & ~np.isnan(scores).any(1)
        if genuine[others].all() or not genuine[others].any():
            return scores.mean(1)
        fused[held] = fit(scores[others], genuine[others])(scores[held])
    return fused


def _thinned(scores: Array) -> Array:
    return scores[:: -(-len(scores) // MAX_TRIALS)].astype(np.float64)


def _logistic_regression(inputs: Array, targets: Array, weights: Array, prior: Array) -> Array:
    """Newton's method with step halving. Returns the intercept, then the coefficients."""
    design = np.column_stack([np.ones(len(inputs)), inputs])
    solution = np.zeros(design.shape[1])

    def loss(candidate: Array) -> float:
        logits = design @ candidate
        return weights @ (np.logaddexp(0, logits) - targets * logits) + candidate @ prior @ candidate / 2

    for _ in range(100):
        predicted = (1 + np.tanh(design @ solution / 2)) / 2
        hessian = (design.T * (weights * predicted * (1 - predicted))) @ design + prior
        step = np.linalg.lstsq(hessian, design.T @ (weights * (predicted - targets)) + prior @ solution)[0]
        before = loss(solution)
        while loss(solution - step) > before and np.abs(step).max() > 1e-9:
            step /= 2
        solution -= step
        if np.abs(step).max() < 1e-7:
            break
    return solution
