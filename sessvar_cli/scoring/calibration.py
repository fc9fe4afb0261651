"""Calibration to log-likelihood ratios, and fusion: both are one logistic regression."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array, ArrayModel

FOLDS = 5
PRIOR_TRIALS = 4.0  # how firmly the weights are drawn to Fisher's, in trials of the rarer class
WILD = 10  # deviations beyond both classes, from where a score counts as no more extreme in a fit
LEAST_SLOPE = 1e-3  # of a single system, for each deviation: calibration never reverses the order of its scores
MAX_TRIALS = 2_000_000  # of each class in a fit; more are thinned evenly


@dataclass(frozen=True, eq=False)
class Calibration(ArrayModel):
    weights: Array  # (systems,)
    offset: Array  # ()

    def __call__(self, scores: Array) -> Array:
        """(..., systems) to natural-log likelihood ratios (...)."""
        return (scores @ self.weights.astype(scores.dtype)) + scores.dtype.type(self.offset)


def fit(scores: Array, genuine: Array) -> Calibration:
    """Minimise Cllr over scores (N, systems). Trials with a NaN are left out.

    Softened labels, after Platt, keep the weights finite when the classes do not overlap. A prior draws their
    direction to Fisher's discriminant, which all trials determine, and so decides where dev has few errors.
    """
    usable = ~np.isnan(scores).any(1)
    positive = _thinned(scores[usable & genuine])
    negative = _thinned(scores[usable & ~genuine])
    positive, negative = _tamed(positive, negative)
    centre = negative.mean(0)
    scale = np.where(np.ptp(negative, axis=0) > 0, negative.std(0), 1)
    positive = (positive - centre) / scale
    negative = (negative - centre) / scale

    sizes = np.array([len(positive), len(negative)])
    doubt = 0.5 / (sizes.min() + 2)
    targets = np.repeat([1 - doubt, doubt], sizes)
    importance = np.repeat(0.5 / sizes, sizes)
    direction = _fisher(positive, negative)
    departure = np.eye(len(scale)) - np.outer(direction, direction)
    prior = np.pad(departure, (1, 0)) * PRIOR_TRIALS / sizes.min()  # none on the intercept

    solution = _logistic_regression(np.concatenate([positive, negative]), targets, importance, prior)
    if len(scale) == 1 and solution[1] < LEAST_SLOPE:
        solution = np.array([0, LEAST_SLOPE])
    weights = solution[1:] / scale
    return Calibration(weights, np.asarray(solution[0] - centre @ weights))


def cross_validate(scores: Array, model_person: Array, probe_person: Array) -> Array:
    """Fuse each trial with weights fitted on no trial of its model's person.

    With so few people that a fold leaves only one class, the calibrated mean of the standardised scores stands
    in: it has no weights to fit.
    """
    genuine = model_person == probe_person
    usable = ~np.isnan(scores).any(1)
    fused = np.empty(len(scores), scores.dtype)
    for fold in range(FOLDS):
        held = model_person % FOLDS == fold
        others = usable & ~held & (probe_person % FOLDS != fold)
        if genuine[others].all() or not genuine[others].any():
            deviation = _deviation(scores[usable])
            mean = (scores / np.where(deviation > 0, deviation, 1)).mean(1, keepdims=True)
            return fit(mean, genuine)(mean)
        fused[held] = fit(scores[others], genuine[others])(scores[held])
    return fused


def _tamed(positive: Array, negative: Array) -> tuple[Array, Array]:
    """With wild scores clipped, such as a tool's -999 for "no face". One of them could outweigh all the others."""
    medians = np.array([np.median(positive, axis=0), np.median(negative, axis=0)])
    deviation = np.maximum(_deviation(positive), _deviation(negative))
    unit = np.where(deviation > 0, deviation, np.ptp(medians, axis=0))  # for scores that are mostly 0 or 1
    reach = np.where(unit > 0, WILD * unit, np.inf)
    bounds = medians.min(0) - reach, medians.max(0) + reach
    return positive.clip(*bounds), negative.clip(*bounds)


def _deviation(scores: Array) -> Array:
    """Of each system, from its quartiles."""
    return np.ptp(np.quantile(scores, [0.25, 0.75], axis=0), axis=0) / 1.349


def _fisher(positive: Array, negative: Array) -> Array:
    """Fisher's discriminant as a unit vector, with the systems taken as independent.

    Their correlations are left out: from a few people's trials, those set similar systems against each other.
    """
    variance = positive.var(0) + negative.var(0)
    direction = (positive.mean(0) - negative.mean(0)) / np.where(variance > 0, variance, 1)
    return direction / (np.linalg.norm(direction) or 1)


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
