"""Error rates of one set of scores. A trial is accepted when its score is at least the threshold."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # its modules load on first use
from numpy.typing import ArrayLike

from sessvar_cli.arrays import Array, BadArgument, checked

CHUNK = 1 << 22


class Cost(NamedTuple):
    """An application, as NIST's detection cost function describes it."""

    prior: float  # of a genuine trial
    miss_cost: float = 1.0
    false_alarm_cost: float = 1.0

    @property
    def effective_prior(self) -> float:
        """The prior that gives the same normalised cost with unit costs."""
        miss = self.prior * self.miss_cost
        return miss / (miss + (1 - self.prior) * self.false_alarm_cost)


@dataclass(frozen=True, eq=False)
class Scores:
    """Genuine and impostor scores, from which every error rate follows. Make one with `Scores.of`.

    Rates are shares from 0 to 1. A threshold may be one number or an array of them.

    Attributes:
        genuine: In ascending order and in float64, so that every rate is a binary search.
        impostor: Likewise.
    """

    genuine: Array
    impostor: Array

    @classmethod
    def of(cls, genuine: ArrayLike, impostor: ArrayLike) -> "Scores":
        """Check and sort copies of the scores. Higher must mean more alike.

        Args:
            genuine: (N,), of the trials whose model and probe are of one person.
            impostor: (N,), of the other trials.

        Raises:
            BadArgument: If a class is empty, or holds NaN or infinity. Leave out failures to acquire.
        """
        return cls.unchecked(checked(genuine, "genuine scores", "N"), checked(impostor, "impostor scores", "N"))

    @classmethod
    def unchecked(cls, genuine: Array, impostor: Array) -> "Scores":
        """The same, for a caller that allows for an empty class."""
        classes = genuine.astype(np.float64), impostor.astype(np.float64)
        for scores in classes:
            scores.sort()
        return cls(*classes)

    def far(self, threshold: Array | float) -> Array:
        """The false acceptance rate: the share of impostor scores at or above the threshold."""
        return (len(self.impostor) - self.impostor.searchsorted(threshold)) / np.float64(len(self.impostor))

    def frr(self, threshold: Array | float) -> Array:
        """The false rejection rate: the share of genuine scores below the threshold."""
        return self.genuine.searchsorted(threshold) / np.float64(len(self.genuine))

    def hter(self, threshold: Array | float) -> Array:
        """The half total error rate, (FAR + FRR) / 2."""
        return (self.far(threshold) + self.frr(threshold)) / 2

    @cached_property
    def eer_threshold(self) -> float:
        """The midpoint between distinct scores with the least |FAR - FRR|; the higher one wins a tie."""
        nearby = []
        for scores in (self.genuine, self.impostor):
            crossing = bisect_left(scores, 0, key=self._imbalance)
            for score in scores[max(0, crossing - 1) : crossing + 1]:
                nearby += self._neighbours(score)
        distinct = np.unique(nearby)
        midpoints = [(low + high) / 2 for low in distinct for high in self._neighbours(low) if high > low]
        higher_first = sorted(midpoints, reverse=True) or [distinct[0]]
        return float(min(higher_first, key=lambda threshold: abs(self._imbalance(threshold))))

    @property
    def eer(self) -> float:
        """The equal error rate: HTER at `eer_threshold`."""
        return float(self.hter(self.eer_threshold))

    def threshold_at(self, far: float) -> float | None:
        """The lowest with at most this FAR; None when there are too few impostor trials to resolve it."""
        _require_share(far, "far")
        allowed = min(int(far * len(self.impostor) + 1e-9), len(self.impostor) - 1)
        return float(np.nextafter(self.impostor[-allowed - 1], np.inf)) if allowed > 0 else None

    def frr_at(self, far: float) -> float | None:
        """The least FRR with at most this FAR; None when there are too few impostor trials to resolve it."""
        threshold = self.threshold_at(far)
        return None if threshold is None else float(self.frr(threshold))

    @cached_property
    def corners(self) -> Array:
        """The thresholds at which any weighted sum of FAR and FRR can be least."""
        return np.append(np.unique(self.genuine), np.inf)

    def dcf(self, threshold: Array | float, prior: float) -> Array:
        """The detection cost with unit costs, relative to that of the better constant decision."""
        _require_share(prior, "prior")
        return (prior * self.frr(threshold) + (1 - prior) * self.far(threshold)) / min(prior, 1 - prior)

    def cheapest_threshold(self, prior: float) -> float:
        """Where `dcf` is least."""
        return float(self.corners[self.dcf(self.corners, prior).argmin()])

    def min_dcf(self, prior: float) -> float:
        """The least `dcf` for this prior of a genuine trial. `Cost.effective_prior` allows for other costs."""
        return float(self.dcf(self.cheapest_threshold(prior), prior))

    def actual_dcf(self, prior: float) -> float:
        """The cost of taking the scores as natural-log likelihood ratios, and deciding by Bayes' rule."""
        return float(self.dcf(bayes_threshold(prior), prior))

    def auc(self) -> float:
        """The chance that a genuine score exceeds an impostor score, ties counting half."""
        below = self.impostor.searchsorted(self.genuine, "left") + self.impostor.searchsorted(self.genuine, "right")
        return float(below.mean() / 2 / len(self.impostor))

    def cllr(self, prior: float = 0.5) -> float:
        """The cost in bits of taking the scores as natural-log likelihood ratios. At other priors, the ECE."""
        log_odds = -bayes_threshold(prior)
        genuine = _mean_softplus(self.genuine, log_odds, -1)
        impostor = _mean_softplus(self.impostor, log_odds, 1)
        return float((prior * genuine + (1 - prior) * impostor) / np.log(2))

    def min_cllr(self, prior: float = 0.5) -> float:
        """The same, after the best monotonic calibration."""
        _require_share(prior, "prior")
        shares = self._pooled * [[prior], [1 - prior]]
        return abs(float(scipy.special.xlogy(shares, shares / shares.sum(0)).sum() / np.log(2)))

    @cached_property
    def _pooled(self) -> Array:
        """Each class's share, (2, runs), of the runs of scores that are left when adjacent violators are pooled."""
        levels = self.corners[:-1]
        edges = np.append(np.column_stack([levels, np.nextafter(levels, np.inf)]), np.inf)
        shares = np.array([np.diff(self.frr(edges), prepend=0), -np.diff(self.far(edges), prepend=1)])
        shares = shares[:, shares.any(0)]
        runs = scipy.optimize.isotonic_regression(shares[0] / shares.sum(0), weights=shares.sum(0)).blocks
        return np.add.reduceat(shares, runs[:-1], axis=1)

    def _imbalance(self, threshold: float) -> int:
        """FRR - FAR times both class sizes: an integer, so that ties are exact."""
        rejected = int(self.genuine.searchsorted(threshold))
        accepted = len(self.impostor) - int(self.impostor.searchsorted(threshold))
        return rejected * len(self.impostor) - accepted * len(self.genuine)

    def _neighbours(self, score: float) -> list[float]:
        """The score with the distinct scores just below and just above it, where there are any."""
        below = [s[i - 1] for s in (self.genuine, self.impostor) if (i := s.searchsorted(score, "left"))]
        above = [s[i] for s in (self.genuine, self.impostor) if (i := s.searchsorted(score, "right")) < len(s)]
        return [*sorted(below)[-1:], score, *sorted(above)[:1]]


def bayes_threshold(prior: float) -> float:
    """The natural-log likelihood ratio at which accepting costs as much as rejecting."""
    _require_share(prior, "prior")
    return float(np.log((1 - prior) / prior))


def expected_performance(dev: Scores, test: Scores, weights: Array) -> Array:
    """The EPC: HTER on `test` at the threshold that minimises w FAR + (1 - w) FRR on `dev`, for each w."""
    far, frr = dev.far(dev.corners), dev.frr(dev.corners)
    return test.hter(dev.corners[[np.argmin(w * far + (1 - w) * frr) for w in weights]])


def _require_share(value: float, name: str) -> None:
    if not 0 < value < 1:
        raise BadArgument(f"{name} must lie between 0 and 1, not {value}")


def _mean_softplus(scores: Array, shift: float, sign: int) -> float:
    parts = (np.logaddexp(0, sign * (scores[i : i + CHUNK] + shift)).sum() for i in range(0, len(scores), CHUNK))
    return float(sum(parts) / len(scores))
