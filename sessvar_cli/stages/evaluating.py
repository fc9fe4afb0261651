"""The stage `evaluate`, for one protocol and over folds."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.evaluation import folds, selection, summary
from sessvar_cli.evaluation.metrics import Options
from sessvar_cli.evaluation.rates import Cost
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.evaluation.trials import Decisions, Listing, Trials
from sessvar_cli.protocols.protocol import Group, Template
from sessvar_cli.stages.normalising import Calibrate, Loader, Znorm, loader
from sessvar_cli.stages.scoring import Score
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.artifact import Artifact, Task
from sessvar_cli.workspace.files import Stored


class Evaluation(Artifact):
    """One system's figures, in one file for each normalisation: none, and last the configured one."""

    stage = "evaluate"
    version = 2
    serial = True

    def rows(self) -> list[Row]:
        return [read_row(self.stored(i), self.label, self.settings) for i in range(len(self.parts))]

    def decisions(self, group: str) -> Iterator[Decisions]:
        """The trials behind the last row's figures, one fold at a time."""
        raise NotImplementedError

    def resampled(self) -> Array:
        """The last row's error in each resample of people."""
        return self.stored(len(self.parts) - 1).read("resampled")["resampled"]


class Evaluate(Evaluation):
    def __init__(
        self, name: str, config: Config, sources: Mapping[str, Score | Znorm | Calibrate], groups: Mapping[str, Group]
    ) -> None:
        super().__init__(config.work, name, config.keys("evaluation", "norm"), list(sources.values()))
        self.config = config
        self.sources = sources
        self.groups = groups
        self.parts = list(sources)

    def task(self, index: int) -> Task:
        source = self.sources[self.parts[index]]
        loaders = {group: _unseen(source, group) for group in self.groups}
        fitted = loader(source, "dev") if _fuses(source) else None
        options = options_of(self.config, llr=isinstance(source, Calibrate))
        return partial(_evaluate, self.groups, loaders, fitted, options)

    def trials(self, norm: str, group: str) -> Trials:
        return self.groups[group].scored(loader(self.sources[norm], group)())

    def decisions(self, group: str) -> Iterator[Decisions]:
        members = self.groups[group]
        trials = members.scored(_unseen(self.sources[self.parts[-1]], group)())
        trials = replace(trials, models=_listing(members.models), probes=_listing(members.probes))
        yield Decisions(trials, trials.scores.eer_threshold if group == "dev" else self.rows()[-1]["threshold"])


class EvaluateFolds(Evaluation):
    """The means of one system's figures over the folds, which are given by name."""

    def __init__(self, members: Mapping[str, Evaluate]) -> None:
        first = next(iter(members.values()))
        tested = [data_fingerprint(one.data) for one in members.values()]
        data = {"folds": digests.of_value([list(members), tested])}
        super().__init__(first.work, first.label, {}, list(members.values()), data)
        self.settings = {key: value for key, value in first.settings.items() if key != "fold"}
        self.members = members
        self.groups = list(first.groups)
        self.parts = first.parts

    def task(self, index: int) -> Task:
        files = {name: one.stored(index) for name, one in self.members.items()}
        overlaps = {
            group: folds.overlap([_people(one.groups[group]) for one in self.members.values()]) for group in self.groups
        }
        return partial(_average, files, overlaps)

    def decisions(self, group: str) -> Iterator[Decisions]:
        for member in self.members.values():
            yield from member.decisions(group)


def options_of(config: Config, llr: bool = False) -> Options:
    keys = config.evaluation
    costs = tuple(map(Cost, keys.prior, cycle(keys.miss_cost), cycle(keys.false_alarm_cost)))
    return Options(keys.far, keys.fpir, costs, keys.resamples, llr)


def data_fingerprint(data: Mapping[str, str]) -> str:
    """Of an artifact's samples and lists. Which people train is a setting, so it is left out."""
    return digests.of_value({key: value for key, value in data.items() if key != "training list"})


def read_row(stored: Stored, system: str, settings: Mapping[str, Any]) -> Row:
    return {"system": system, "norm": stored.path.stem, **_figures(stored), "settings": dict(settings)}


def _figures(stored: Stored) -> Row:
    return json.loads(stored.read("figures")["figures"].item())


def _fuses(source: Artifact) -> bool:
    return isinstance(source, Calibrate) and source.fuses


def _unseen(source: Score | Znorm | Calibrate, group: str) -> Loader:
    """A fusion has seen dev, so there it is judged by its cross-validated scores."""
    return loader(source, "dev_cross_validated" if group == "dev" and _fuses(source) else group)


def _evaluate(
    groups: Mapping[str, Group], loaders: Mapping[str, Loader], fitted: Loader | None, options: Options
) -> Arrays:
    """`fitted` gives a fusion's dev scores under its final weights, to which the threshold belongs."""
    threshold = selection.fused_threshold(groups["dev"].scored(fitted())) if fitted else None
    row, resampled = summary.summarise(
        lambda name: groups[name].scored(loaders[name]()), list(groups), options, threshold
    )
    return _arrays(row | ({"cross_validated": True} if fitted else {}), resampled)


def _average(files: Mapping[str, Stored], overlaps: Mapping[str, float]) -> Arrays:
    rows = {name: _figures(stored) for name, stored in files.items()}
    return _arrays(folds.mean_row(rows, overlaps), np.empty(0))


def _arrays(row: Row, resampled: Array) -> Arrays:
    headline = {key: np.array(row[key]) for key in ("threshold", "dev_eer", "eval_hter") if row[key] is not None}
    return headline | {"figures": np.array(json.dumps(row).encode()), "resampled": resampled}


def _people(group: Group) -> set[str]:
    return {template.subject for template in (*group.models, *group.probes)}


def _listing(templates: Sequence[Template]) -> Listing:
    names = {name for template in templates for name in template.extra}
    return Listing(
        ids=[template.id for template in templates],
        people=[template.subject for template in templates],
        columns={name: [template.extra.get(name, "") for template in templates] for name in names},
        paths=[" | ".join(sample.file for sample in template.samples) for template in templates],
    )
