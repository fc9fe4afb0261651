"""Running a config from Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.config.loading import load
from sessvar_cli.errors import UserError, suggest
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.stages.runner import Runner
from sessvar_cli.workspace.executors import open_executor


class ScoredTrials(NamedTuple):
    """One entry for each trial. `pandas.DataFrame(trials._asdict())` makes a table of them.

    Attributes:
        model: The model's template id.
        probe: The probe's template id.
        genuine: Whether both are of one person.
        score: NaN where a sample could not be acquired.
    """

    model: Array
    probe: Array
    genuine: Array
    score: Array


@dataclass(frozen=True, eq=False)
class Results:
    """A finished experiment.

    Attributes:
        rows: What `sessvar run --json` prints: one dict for each system and normalisation.
    """

    rows: list[Row]
    _experiment: Experiment

    def scores(
        self, group: str = "dev", system: str | None = None, norm: str | None = None, fold: str | None = None
    ) -> ScoredTrials:
        """Read one row's scores from the work folder.

        Args:
            group: `dev` or `eval`.
            system: By default, the one that dev selects.
            norm: By default, that of the selected row or, with `system`, the configured one.
            fold: Its name, such as `fold-01`, where the protocol has folds.
        """
        experiment = self._experiment
        if experiment.folds or fold:
            experiment = experiment.folds[_choose("fold", str(fold), list(experiment.folds))]
        rows = [row for row in self.rows if (row["system"] == system if system else row["selected"])]
        _choose("system", system or rows[0]["system"], [row["system"] for row in self.rows])
        evaluation = experiment.single_evaluation(rows[0]["system"])
        norm = _choose("normalisation", norm or rows[-1]["norm"], list(evaluation.parts))
        listed = experiment.data.protocol.groups[_choose("group", group, list(evaluation.groups))]
        with open_executor(1) as executor:
            trials = Runner(executor).read([evaluation], lambda: evaluation.trials(norm, group))
        models = np.array([template.id for template in listed.models], object)
        probes = np.array([template.id for template in listed.probes], object)
        return ScoredTrials(models[trials.model], probes[trials.probe], trials.genuine, trials.score)


def run(config: str | os.PathLike[str], overrides: Mapping[str, Any], jobs: int | None) -> Results:
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise UserError(f"jobs is {jobs!r}. Give a number of cores, or None for all.")
    experiment = Experiment(load(config, overrides))
    with open_executor(jobs) as executor:
        return Results(Runner(executor).read(experiment.evaluations, experiment.rows), experiment)


def _choose(noun: str, name: str, valid: list[str]) -> str:
    if name not in valid:
        raise UserError(f"This experiment has no {noun} '{name}'. {suggest(name, dict.fromkeys(valid))}")
    return name
