"""Choosing a system and a fusion's threshold, on dev alone. docs/results.md has the evidence for these rules."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # its modules load on first use

from sessvar_cli.arrays import Array
from sessvar_cli.evaluation.rates import Scores
from sessvar_cli.evaluation.trials import Trials

FEW = 5  # with fewer false rejects than this, the EER and its threshold hang on single trials
UNNORMALISED = 3  # handicaps, in genuine trials; together less than FEW, so that a lower risk always ranks better
UNFUSED = 1
BLUR = 0.5  # the kernel's width, in deviations of a class, times the fifth root of the number of genuine trials
QUANTILES = 100_000  # of a class that are blurred, at most


def risk(trials: Trials) -> float:
    """The error rate to expect, in percent: the EER or, where that rests on few errors, a smoothed EER.

    A trial with no score counts as an error, so dropping one never pays.
    """
    scores = trials.with_failures_as_errors().scores
    if not _few_errors(scores):
        return 100 * scores.eer
    return 100 * min(_smoothed_eer(scores), max(scores.eer, FEW / len(scores.genuine)))


def rank(row: Mapping[str, Any]) -> tuple[float, bool]:
    """A key that sorts rows best first. Eval has no say.

    Normalised and fused scores carry a threshold over to new people better than a few errors can show. So a row
    that lacks either has a handicap, which fades to nothing as its errors become enough.
    """
    trial = 100 / row["dev_genuine"]
    doubt = max(0, 1 - row["dev_risk"] / (FEW * trial))
    handicap = UNNORMALISED * (row["norm"] == "none") + UNFUSED * (not row.get("cross_validated"))
    return row["dev_risk"] + doubt * handicap * trial, row["norm"] == "none"


def select(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Mark the first of the best rows."""
    best = min(rows, key=rank, default=None)
    return [row | {"selected": row is best} for row in rows]


def fused_threshold(trials: Trials) -> float:
    """For dev's log-likelihood ratios: the EER's threshold or, where that rests on few errors, even odds."""
    return 0.0 if _few_errors(trials.scores) else trials.scores.eer_threshold


def _few_errors(scores: Scores) -> bool:
    return bool(scores.genuine.searchsorted(scores.eer_threshold) < FEW)


def _smoothed_eer(scores: Scores) -> float:
    """With each score blurred by a Gaussian kernel, so that near misses count as parts of an error."""
    share = BLUR * len(scores.genuine) ** -0.2
    genuine = _thinned(scores.genuine)
    impostor = _thinned(scores.impostor)
    genuine_width = share * _deviation(genuine)
    impostor_width = share * _deviation(impostor)
    if not (genuine_width and impostor_width):
        return scores.eer

    def frr(threshold: float) -> float:
        return scipy.special.ndtr((threshold - genuine) / genuine_width).mean()

    def far(threshold: float) -> float:
        return scipy.special.ndtr((impostor - threshold) / impostor_width).mean()

    lowest = min(genuine[0], impostor[0])
    highest = max(genuine[-1], impostor[-1])
    return float(frr(scipy.optimize.bisect(lambda at: frr(at) - far(at), lowest, highest, disp=False)))


def _thinned(ascending: Array) -> Array:
    step = -(-len(ascending) // QUANTILES)
    return ascending[step // 2 :: step]


def _deviation(scores: Array) -> float:
    """From the quartiles, so that a few wild scores do not widen it."""
    lower, upper = np.quantile(scores, [0.25, 0.75])
    return float(upper - lower) / 1.349
