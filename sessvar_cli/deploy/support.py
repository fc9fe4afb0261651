"""What dev's trials support: a threshold for each false accept rate, and bounds on the likelihood ratio.

Trials that share their people are far from independent: two people who look alike do so in every photo. So what
is claimed allows for one more pair of people than dev has, all of whose trials go wrong.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from sessvar_cli.arrays import Array, ArrayModel, BadArgument
from sessvar_cli.evaluation.rates import Scores
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.scoring.calibration import Calibration

FAR = 0.001  # the default share of impostor trials that are accepted
FPIR = 0.01  # the default share of strangers who are identified as anyone in a gallery
RANKS = 2000  # thresholds that are kept, at most
STEP = 0.01  # between the log-likelihood ratios at which the bounds are sought


@dataclass(frozen=True, eq=False)
class Support(ArrayModel):
    rates: Array  # ascending false accept rates
    thresholds: Array  # the least score to accept at each
    least_far: Array  # (): the share of one such pair, below which dev can show no rate
    even_odds: Array  # (): the score whose likelihood ratio is 1
    llr_bounds: Array  # (2,)

    @classmethod
    def fit(cls, dev: Trials, unseen: Trials, calibration: Calibration | None) -> "Support":
        """From dev's trials, and the same with scores from fusion weights that were fitted on other people.

        `calibration` turns the scores into log-likelihood ratios, unless they are such already.
        """
        slope, offset = (calibration.weights.item(), calibration.offset.item()) if calibration else (1.0, 0.0)
        impostors = len(dev.scores.impostor)
        per_pair = impostors / _pairs_of_people(dev)
        per_person = len(dev.scores.genuine) / len(np.unique(dev.model_person[dev.model[dev.genuine]]))
        accepted = np.unique(np.geomspace(1, impostors, RANKS).round().astype(int)) - 1
        llrs = Scores.of(slope * unseen.scores.genuine + offset, slope * unseen.scores.impostor + offset)
        return cls(
            rates=(accepted + 1) / (impostors + 1),
            thresholds=np.maximum(_thresholds(dev.scores, accepted), _thresholds(unseen.scores, accepted)),
            least_far=np.array(per_pair / (impostors + per_pair)),
            even_odds=np.array(-offset / slope if slope > 0 else -np.inf),
            llr_bounds=np.array(empirical_bounds(llrs, per_person, per_pair)),
        )

    def threshold(self, far: float) -> float:
        """For at most this rate on dev or, where dev has too few trials for that, above all its impostors.

        Only a rate that is looser than the default, and that dev can show, accepts a likelihood ratio below 1.
        """
        threshold = self.thresholds[self._rank(far)]
        return float(threshold if far > max(FAR, float(self.least_far)) else max(threshold, self.even_odds))

    def shown(self, far: float) -> float:
        """The rate that dev's people can show for that threshold: `far` itself, unless they are too few."""
        return far if far >= self.least_far else float(self.least_far + self.rates[self._rank(far)] - self.rates[0])

    def shortfall(self, far: float) -> str | None:
        """What to tell a user who asks for more than dev can show."""
        if self.shown(far) == far:
            return None
        threshold = "gives that on dev" if self._rank(far) else "is the strictest that dev supports"
        return (
            f"Dev has too few people to show a false accept rate of {percent(far)}. The threshold {threshold}, "
            f"but may accept {percent(self.shown(far))} of new impostors."
        )

    def _rank(self, far: float) -> int:
        return max(0, int(self.rates.searchsorted(far, "right")) - 1)


def checked_rate(far: float) -> float:
    if not (isinstance(far, Real) and 0 < far < 1):
        raise BadArgument(f"far must be a share between 0 and 1, such as 0.001 for 0.1%; not {far!r}.")
    return float(far)


def percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def empirical_bounds(llrs: Scores, misses: float = 1, false_accepts: float = 1) -> tuple[float, float]:
    """The empirical lower and upper bound of Vergeer et al. (2016), as natural logarithms.

    A ratio is supported as far from 1 as Bayes' decisions at that threshold cost less than ignoring the evidence,
    even after some misleading trials of each class are added.
    """
    genuine, impostor = len(llrs.genuine), len(llrs.impostor)

    def reach(sign: int, farthest: float) -> float:
        levels = sign * np.arange(0, max(0, sign * farthest) + STEP, STEP)
        frr = (llrs.frr(levels) * genuine + misses) / (genuine + misses)
        far = (llrs.far(levels) * impostor + false_accepts) / (impostor + false_accepts)
        useful = frr + np.exp(levels) * far <= np.minimum(1, np.exp(levels))
        return float(levels[np.logical_and.accumulate(useful)][-1]) if useful[0] else 0.0

    return reach(-1, -np.log1p(genuine / misses)), reach(1, np.log1p(impostor / false_accepts))


def _thresholds(scores: Scores, accepted: Array) -> Array:
    """That accept so many impostor trials: halfway from the next one up to the next score, so that rounding is safe."""
    rejected = scores.impostor[-accepted - 1]
    classes = (scores.genuine, scores.impostor)
    above = np.min([np.append(own, np.inf)[own.searchsorted(rejected, "right")] for own in classes], axis=0)
    return np.where(above < np.inf, (rejected + above) / 2, rejected + 1e-3 * np.maximum(np.abs(rejected), 1))


def _pairs_of_people(trials: Trials) -> int:
    """Who meet in impostor trials that have a score."""
    people = trials.people
    found = []
    for part, claimed, true in trials.chunks():
        pairs = np.minimum(claimed, true).astype(np.int64) * people + np.maximum(claimed, true)
        found.append(np.unique(pairs[(claimed != true) & ~np.isnan(trials.score[part])]))
    return len(np.unique(np.concatenate(found)))
