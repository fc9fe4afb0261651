"""All that the plots need of one set of scores, which is far less than the scores."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sessvar_cli.arrays import Array
from sessvar_cli.evaluation.identification import Searches
from sessvar_cli.evaluation.metrics import Options
from sessvar_cli.evaluation.rates import Scores, bayes_threshold, expected_performance
from sessvar_cli.evaluation.trials import Decisions

EPC_WEIGHTS = np.linspace(0.02, 0.98, 49)
PRIOR_LOG_ODDS = np.linspace(-2.5, 2.5, 21)  # to base 10
POINTS = 400


class TradeOff(NamedTuple):
    """The rates at rising thresholds, and at those that the tables quote, by name."""

    thresholds: Array
    far: Array
    frr: Array
    points: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, scores: Scores, quoted: dict[str, float]) -> "TradeOff":
        """Denser in each class's tail, where a DET plot magnifies it."""
        levels = np.unique([*_tail(scores.impostor[::-1]), *_tail(scores.genuine)])
        levels = levels[np.isfinite(levels)]
        thresholds = np.unique([*levels, *np.nextafter(levels, np.inf), *quoted.values()])
        points = {name: (float(scores.far(at)), float(scores.frr(at))) for name, at in quoted.items()}
        return cls(thresholds, scores.far(thresholds), scores.frr(thresholds), points)


class Outline(NamedTuple):
    threshold: float
    verification: TradeOff
    open_set: TradeOff | None  # its FAR is the FPIR, and its FRR is 1 - DIR
    cmc: Array | None
    epc: Array
    edges: Array
    densities: dict[str, Array]
    ece: dict[str, Array] | None  # of likelihood ratios only

    @classmethod
    def of(cls, dev: Scores, reported: Decisions, options: Options, llr: bool) -> "Outline":
        scores, threshold = reported.trials.scores, reported.threshold
        searches = Searches.of(reported.trials)
        quoted = {"dev's threshold": threshold} | _at_far(scores, "FAR", options.far)
        for cost in options.costs:
            name = f"prior {cost.prior:g}"
            if (cost.miss_cost, cost.false_alarm_cost) != (1, 1):
                name += f", costs {cost.miss_cost:g}:{cost.false_alarm_cost:g}"
            quoted[f"minDCF, {name}"] = scores.cheapest_threshold(cost.effective_prior)
            if llr:
                quoted[f"actual DCF, {name}"] = bayes_threshold(cost.effective_prior)
        open_set = None
        if searches and searches.strangers:
            searched = {"dev's threshold": threshold} | _at_far(searches.tops, "FPIR", options.fpir)
            open_set = TradeOff.of(searches.tops, searched)
        classes = {"genuine": scores.genuine, "impostor": scores.impostor}
        edges = np.histogram_bin_edges([own[[0, -1]] for own in classes.values()], 50)
        return cls(
            threshold=threshold,
            verification=TradeOff.of(scores, quoted),
            open_set=open_set,
            cmc=searches.cmc if searches else None,
            epc=expected_performance(dev, scores, EPC_WEIGHTS),
            edges=edges,
            densities={name: np.histogram(own, edges, density=True)[0] for name, own in classes.items()},
            ece=_cross_entropy(scores) if llr else None,
        )


def _tail(scores: Array) -> Array:
    ranks = np.concatenate([np.geomspace(1, len(scores), POINTS), np.linspace(1, len(scores), POINTS)])
    return scores[ranks.astype(int) - 1]


def _at_far(scores: Scores, name: str, far: float) -> dict[str, float]:
    threshold = scores.threshold_at(far)
    return {} if threshold is None else {f"{name} {100 * far:g}%": threshold}


def _cross_entropy(scores: Scores) -> dict[str, Array]:
    """In bits, at each prior. Neutral scores, all zero, leave the entropy of the prior."""
    measures = {
        "as scored": scores.cllr,
        "best calibration": scores.min_cllr,
        "neutral": Scores.of([0], [0]).cllr,
    }
    priors = expit(PRIOR_LOG_ODDS * np.log(10))
    return {name: np.array([measure(prior) for prior in priors]) for name, measure in measures.items()}
