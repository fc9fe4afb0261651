"""Z-, T-, ZT-, S- and adaptive S-norm. NaN marks a pair that is left out."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array

USES_Z_PROBES = {"z", "zt", "s", "as"}
USES_T_MODELS = {"t", "zt", "s", "as"}
CHUNK = 1 << 22  # scores in float64 at once
# The few nearest scores of a cohort can be nearly equal, and dividing by their deviation would magnify mere rounding.
# So it is at least this share of the whole cohort's. The highest thousandth of a Gaussian has 0.26.
FLOOR = 0.1


@dataclass(frozen=True, eq=False)
class Normaliser:
    method: str
    top: float  # how much of the cohort, nearest first, adaptive S-norm keeps: a share up to 1, a count above
    cohort_spread: Array  # (T-models, 2): their own Z-norm mean and deviation, for ZT-norm
    floor: float = FLOOR

    @classmethod
    def fit(cls, method: str, top: float, cohort_scores: Array, same_person: Array) -> "Normaliser":
        """From the scores of T-models against Z-probes, without the pairs that are one person."""
        return cls(method, top, spread(np.where(same_person, np.nan, cohort_scores)))

    def spread(self, scores: Array) -> Array:
        """Each row's mean and deviation over the cohort in its columns."""
        return spread(scores, self.top if self.method == "as" else 1, self.floor)

    def apply(self, scores: Array, model_spread: Array, t_scores: Array, probe: Array | None = None) -> Array:
        """Normalise models-by-probes scores, given the models' spread and the T-models-by-probes scores.

        Listed trials (N,) come with the spread of each one's model (N, 2), and the number of each one's `probe`.
        """
        if self.method == "none":
            return scores
        by_model = _standardise(scores, model_spread)
        match self.method:
            case "z":
                return by_model
            case "t":
                return self._by_probe(scores, t_scores, probe)
            case "zt":
                return self._by_probe(by_model, _standardise(t_scores, self.cohort_spread), probe)
            case "s" | "as":
                return (by_model + self._by_probe(scores, t_scores, probe)) / 2
        raise ValueError(f"unknown normalisation {self.method!r}")

    def _by_probe(self, scores: Array, t_scores: Array, probe: Array | None) -> Array:
        probe_spread = self.spread(t_scores.T)
        return _standardise(scores.T, probe_spread if probe is None else probe_spread[probe]).T


def spread(scores: Array, top: float = 1, floor: float = FLOOR) -> Array:
    """The mean and the deviation (n - 1) of the `top` highest scores of each row, (rows, 2).

    A row with fewer than two scores gives NaN, and one that does not vary a deviation of 1.
    """
    result = np.empty((len(scores), 2))
    step = max(1, CHUNK // max(1, scores.shape[1]))
    for start in range(0, len(scores), step):
        rows = scores[start : start + step].astype(np.float64)
        mean, deviation = _moments(rows)
        if top != 1:
            least = floor * deviation
            mean, deviation = _moments(_highest(rows, top))
            deviation = np.maximum(deviation, least)
        result[start : start + step] = np.column_stack([mean, np.where(deviation == 0, 1, deviation)])
    return result


def _highest(rows: Array, top: float) -> Array:
    """Each row's `top` highest scores, a share or a count and at least two, padded with NaN."""
    available = (~np.isnan(rows)).sum(1, keepdims=True)
    wanted = np.maximum(2, np.ceil(top * available) if top < 1 else top)
    descending = -np.sort(-rows, axis=1)[:, : int(wanted.max())]
    return np.where(np.arange(descending.shape[1]) < wanted, descending, np.nan)


def _moments(rows: Array) -> tuple[Array, Array]:
    kept = ~np.isnan(rows)
    count = kept.sum(1)
    count = np.where(count > 1, count, np.nan)
    mean = rows.sum(1, where=kept) / count
    squares = np.sum((rows - mean[:, None]) ** 2, axis=1, where=kept)
    return mean, np.sqrt(squares / (count - 1))


def _standardise(scores: Array, row_spread: Array) -> Array:
    mean, deviation = row_spread.T
    return ((scores.T - mean) / deviation).T
