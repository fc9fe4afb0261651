"""The stage `evaluate`."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.evaluation import summary
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.protocols.protocol import Group
from sessvar_cli.stages.matching import Score
from sessvar_cli.stages.normalising import Calibrate, Loader, Znorm, loader
from sessvar_cli.workspace.artifact import Artifact, Task
from sessvar_cli.workspace.files import Stored


class Evaluate(Artifact):
    """One file for each normalisation: none, and the configured one."""

    stage = "evaluate"
    serial = True

    def __init__(
        self, name: str, config: Config, sources: Mapping[str, Score | Znorm | Calibrate], groups: Mapping[str, Group]
    ) -> None:
        super().__init__(config.work, name, config.keys("evaluation", "norm"), list(sources.values()))
        self.sources, self.groups, self.parts = sources, groups, list(sources)
        self.options = summary.Options(**config.evaluation.model_dump())

    def task(self, index: int) -> Task:
        source = self.sources[self.parts[index]]
        loaders = {name: loader(source, name) for name in self.groups}
        if isinstance(source, Calibrate) and source.fuses:
            loaders["held out"] = loader(source, "dev_cross_validated")
        return partial(_evaluate, self.groups, loaders, self.options)

    def rows(self) -> list[Row]:
        return [read_row(self.stored(i), self.label, self.settings) for i in range(len(self.parts))]

    def trials(self, norm: str, group: str) -> Trials:
        return self.groups[group].scored(loader(self.sources[norm], group)())

    def resampled(self, norm: str) -> Array:
        return self.stored(self.parts.index(norm)).read("resampled")["resampled"]


def read_row(stored: Stored, system: str, settings: Mapping[str, Any]) -> Row:
    figures = json.loads(stored.read("figures")["figures"].item())
    return {"system": system, "norm": stored.path.stem, **figures, "settings": dict(settings)}


def _evaluate(groups: Mapping[str, Group], loaders: Mapping[str, Loader], options: summary.Options) -> Arrays:
    row, resampled = summary.summarise(lambda name: groups[name].scored(loaders[name]()), list(groups), options)
    if "held out" in loaders:  # a fusion has seen dev, so it competes by its cross-validated EER
        held_out, _ = summary.summarise(lambda _: groups["dev"].scored(loaders["held out"]()), ["dev"], options)
        row |= {key: held_out[key] for key in ("dev_eer", "dev_eer_interval")} | {"cross_validated": True}
    headline = {key: np.array(row[key]) for key in ("threshold", "dev_eer", "eval_hter") if row[key] is not None}
    return headline | {"figures": np.array(json.dumps(row).encode()), "resampled": resampled}
