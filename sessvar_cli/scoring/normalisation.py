"""Z-, T-, ZT-, S- and adaptive S-norm. NaN marks a pair that is left out."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array

USES_Z_PROBES = {"z", "zt", "s", "as"}
USES_T_MODELS = {"t", "zt", "s", "as"}
CHUNK = 1 << 22  # scores in float64 at once


@dataclass(frozen=True, eq=False)
class Normaliser:
    method: str
    top: float  # the share of the cohort, nearest first, that adaptive S-norm keeps
    cohort_spread: Array  # (T-models, 2): their own Z-norm mean and deviation, for ZT-norm

    @classmethod
    def fit(cls, method: str, top: float, cohort_scores: Array, same_person: Array) -> "Normaliser":
        """From the scores of T-models against Z-probes, without the pairs that are one person."""
        return cls(method, top, spread(np.where(same_person, np.nan, cohort_scores)))

    def spread(self, scores: Array) -> Array:
        """Each row's mean and deviation over the cohort in its columns."""
        return spread(scores, self.top if self.method == "as" else 1.0)

    def apply(self, scores: Array, model_spread: Array, t_scores: Array) -> Array:
        """Normalise models-by-probes scores, given the models' spread and the T-models-by-probes scores."""
        by_model = _standardise(scores, model_spread)
        match self.method:
            case "none":
                return scores
            case "z":
                return by_model
            case "t":
                return _standardise(scores.T, self.spread(t_scores.T)).T
            case "zt":
                return _standardise(by_model.T, self.spread(_standardise(t_scores, self.cohort_spread).T)).T
            case "s" | "as":
                return (by_model + _standardise(scores.T, self.spread(t_scores.T)).T) / 2
        raise ValueError(f"unknown normalisation {self.method!r}")


def spread(scores: Array, top: float = 1.0) -> Array:
    """The mean and the deviation (n - 1) of the highest share `top` of each row, (rows, 2).

    A row with fewer than two scores gives NaN, and one that does not vary a deviation of 1.
    """
    result = np.empty((len(scores), 2))
    step = max(1, CHUNK // max(1, scores.shape[1]))
    for start in range(0, len(scores), step):
        rows = scores[start : start + step].astype(np.float64)
        kept = ~np.isnan(rows)
        if top < 1:
            rows = -np.sort(-rows, axis=1)
            wanted = np.maximum(2, np.ceil(top * kept.sum(1, keepdims=True)))
            kept = ~np.isnan(rows) & (np.arange(rows.shape[1]) < wanted)
        count = np.where(kept.sum(1) > 1, kept.sum(1), np.nan)
        mean = rows.sum(1, where=kept) / count
        deviation = np.sqrt(np.sum((rows - mean[:, None]) ** 2, axis=1, where=kept) / (count - 1))
        result[start : start + step] = np.column_stack([mean, np.where(deviation == 0, 1, deviation)])
    return result


def _standardise(scores: Array, row_spread: Array) -> Array:
    return (scores - row_spread[:, :1]) / row_spread[:, 1:]
