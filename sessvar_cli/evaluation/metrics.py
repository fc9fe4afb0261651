"""The further measures of a group's trials.

To add one, write its function under `@metric`. It then appears in JSON rows as dev_NAME and eval_NAME, in
`evaluate --metrics`, in the report, and in the means over folds. Raise `Evaluate.version`, so that rows are redone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sessvar_cli.evaluation.identification import Searches
from sessvar_cli.evaluation.rates import Cost
from sessvar_cli.evaluation.trials import Trials

FURTHER = "Further measures"
OPEN_SET = "Open-set identification"


@dataclass(frozen=True)
class Options:
    far: float = 0.001
    fpir: float = 0.01
    costs: tuple[Cost, ...] = (Cost(0.01),)
    resamples: int = 1000
    llr: bool = False  # whether the scores are natural-log likelihood ratios


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a metric is computed from."""

    trials: Trials
    threshold: float
    options: Options

    @cached_property
    def searches(self) -> Searches | None:
        return Searches.of(self.trials)

    @property
    def open_set(self) -> Searches | None:
        return self.searches if self.searches and self.searches.strangers else None


Measure = Callable[[Evidence], float | None]  # None where it does not apply


class Metric(NamedTuple):
    measure: Measure
    heading: str  # may name the options `far` and `fpir`, in percent
    percent: bool  # whether the measure is a share, which rows hold in percent
    table: str
    missing: str  # what a table says for None

    def of(self, evidence: Evidence) -> float | None:
        value = self.measure(evidence)
        return None if value is None else float(value) * (100 if self.percent else 1)


METRICS: dict[str, Metric] = {}


def metric(heading: str, percent: bool = False, table: str = FURTHER, missing: str = "-") -> Callable[[Measure], None]:
    def declare(measure: Measure) -> None:
        METRICS[measure.__name__] = Metric(measure, heading, percent, table, missing)

    return declare


@metric("FRR at FAR {far:g}%", percent=True, missing="unresolved")
def frr_at_far(evidence: Evidence) -> float | None:
    return evidence.trials.scores.frr_at(evidence.options.far)


@metric("minDCF")
def min_dcf(evidence: Evidence) -> float:
    return evidence.trials.scores.min_dcf(evidence.options.costs[0].effective_prior)


@metric("Cllr")
def cllr(evidence: Evidence) -> float | None:
    return evidence.trials.scores.cllr() if evidence.options.llr else None


@metric("min Cllr")
def min_cllr(evidence: Evidence) -> float:
    return evidence.trials.scores.min_cllr()


@metric("AUC")
def auc(evidence: Evidence) -> float:
    return evidence.trials.scores.auc()


@metric("rank-1", percent=True)
def rank_1(evidence: Evidence) -> float | None:
    return evidence.searches.cmc[0] if evidence.searches else None


@metric("DIR", percent=True, table=OPEN_SET)
def dir(evidence: Evidence) -> float | None:
    return float(evidence.open_set.dir(evidence.threshold)) if evidence.open_set else None


@metric("FPIR", percent=True, table=OPEN_SET)
def fpir(evidence: Evidence) -> float | None:
    return float(evidence.open_set.fpir(evidence.threshold)) if evidence.open_set else None


@metric("DIR at FPIR {fpir:g}%", percent=True, table=OPEN_SET, missing="unresolved")
def dir_at_fpir(evidence: Evidence) -> float | None:
    return evidence.open_set.dir_at(evidence.options.fpir) if evidence.open_set else None
