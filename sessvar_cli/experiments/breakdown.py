"""The results of an experiment or of score files, and the ways to look inside them."""

import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from sessvar_cli.arrays import Array
from sessvar_cli.evaluation import conditions, folds, mistakes, summary
from sessvar_cli.evaluation.metrics import Options
from sessvar_cli.evaluation.selection import select
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.evaluation.trials import Decisions, Trials, pooled
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.stages.evaluating import options_of


class Evaluated(typing.Protocol):
    """One system, whether the pipeline scored it or a file holds its scores."""

    @property
    def label(self) -> str: ...

    def rows(self) -> list[Row]:
        """The last has the configured normalisation."""

    def decisions(self, group: str) -> Iterator[Decisions]:
        """The trials behind the last row's figures, one fold at a time."""

    def resampled(self) -> Array:
        """The last row's error in each resample of people."""


@dataclass(frozen=True)
class Findings:
    """All that tables and reports are made from."""

    systems: Sequence[Evaluated]
    options: Options

    @classmethod
    def of(cls, experiment: Experiment) -> "Findings":
        return cls(experiment.evaluations, options_of(experiment.config))

    def rows(self) -> list[Row]:
        return select([row for system in self.systems for row in system.rows()])

    @property
    def reported(self) -> str:
        return summary.reported(self.systems[0].rows()[-1])

    def trials(self) -> Trials:
        """The first system's, to see what is listed of the models and probes."""
        return pooled(list(self.systems[0].decisions(self.reported))).trials

    def by_condition(self, text: str) -> list[Row]:
        """For [SIDE:]COLUMN, over the reported group of all folds."""
        rows, group = [], self.reported
        for system in self.systems:
            decisions = pooled(list(system.decisions(group)))
            split = conditions.Split.parse(text, decisions.trials)
            found = conditions.by_value(decisions, split, self.options.resamples)
            rows += [_named(system, group) | row for row in found]
        return rows

    def comparisons(self) -> list[Row]:
        return [compare(first, second) for first, second in combinations(self.systems, 2)]

    def worst_errors(self, count: int) -> list[Row]:
        """Of dev too, where a wrong label moves the threshold. Folds test each of their people in turn."""
        groups = [self.reported] if "folds" in self.systems[0].rows()[-1] else dict.fromkeys(["dev", self.reported])
        return [
            _named(system, group) | row
            for system in self.systems
            for group in groups
            for row in mistakes.worst(system.decisions(group), count)
        ]


def compare(first: Evaluated, second: Evaluated) -> Row:
    """A paired test over the folds; without folds, over resamples of people; without people, over trials."""
    one, other = first.rows()[-1], second.rows()[-1]
    group = summary.reported(one)
    difference = one[f"{group}_error"] - other[f"{group}_error"]
    if "folds" in one:
        over, test = "folds", folds.compare(one, other)
    elif people := one[f"{group}_people"]:
        over, test = "people", summary.compare(first.resampled() - second.resampled(), people)
    else:
        over, test = (
            "trials",
            summary.compare_trials(next(first.decisions(group)), next(second.decisions(group)), difference),
        )
    return {
        "first": first.label,
        "second": second.label,
        "norm": one["norm"],
        "measure": summary.HEADLINES[group],
        "difference": difference,
        **test,
        "over": over,
        "fta": [row[f"{group}_fta"] for row in (one, other)],
        "frr_with_fta": [row[f"{group}_frr_with_fta"] for row in (one, other)],
    }


def _named(system: Evaluated, group: str) -> Row:
    return {"system": system.label, "norm": system.rows()[-1]["norm"], "group": group}
