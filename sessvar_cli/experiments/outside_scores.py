"""Systems that are known only by their score files: evaluated, calibrated and fused with no protocol."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation import summary
from sessvar_cli.evaluation.metrics import Options
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.evaluation.trials import Decisions, Listing, Trials
from sessvar_cli.experiments.breakdown import Results
from sessvar_cli.formats import scorefiles
from sessvar_cli.formats.scorefiles import ScoreFile
from sessvar_cli.formats.trial_lists import Side
from sessvar_cli.scoring import calibration

FUSION = "fusion"
PARTS = 50  # into which trials without people are dealt, to cross-validate a fusion


@dataclass(frozen=True, eq=False)
class OutsideSystem:
    label: str
    trials: Mapping[str, Trials]  # by group
    options: Options
    fused_threshold: float | None = None  # a fusion's, whose dev trials here are cross-validated

    @cached_property
    def _summary(self) -> tuple[Row, Array]:
        return summary.summarise(self.trials.__getitem__, list(self.trials), self.options, self.fused_threshold)

    def rows(self) -> list[Row]:
        fused = {} if self.fused_threshold is None else {"cross_validated": True}
        return [{"system": self.label, "norm": "none", **self._summary[0], **fused}]

    def decisions(self, group: str) -> Iterator[Decisions]:
        trials = self.trials[group]
        yield Decisions(trials, trials.scores.eer_threshold if group == "dev" else self.rows()[0]["threshold"])

    def resampled(self) -> Array:
        return self._summary[1]


def evaluate(
    paths: Mapping[str, Sequence[Path]],
    keys: Sequence[Path],
    distances: bool,
    options: Options,
    calibrate: bool,
    fuse: bool,
) -> Results:
    """`paths` has each system's dev file and any eval file. All systems must have scored the same trials."""
    systems: list[OutsideSystem] = []
    first: dict[str, ScoreFile] = {}
    for name, own in paths.items():
        files = dict(zip(("dev", "eval"), scorefiles.load_labelled(own, keys, distances), strict=False))
        if systems:
            aligned = {group: file.aligned_with(first[group]) for group, file in files.items()}
            trials = {group: replace(systems[0].trials[group], score=score) for group, score in aligned.items()}
        else:
            first = files
            trials = {group: _trials(file) for group, file in files.items()}
        systems.append(OutsideSystem(name, trials, options))
    if fuse and (len(systems) < 2 or FUSION in paths):
        raise UserError(f"--fuse needs two systems or more, none of them named '{FUSION}'. Repeat --dev NAME=FILE.")
    fused = [_calibrated(FUSION, systems)] if fuse else []
    if calibrate:
        systems = [_calibrated(system.label, [system]) for system in systems]
    return Results([*systems, *fused], options)


def _calibrated(label: str, members: Sequence[OutsideSystem]) -> OutsideSystem:
    """One system's scores as likelihood ratios, or the fusion of several. The weights come from dev."""
    groups = members[0].trials
    scores = {group: np.column_stack([one.trials[group].score for one in members]) for group in groups}
    dev = replace(groups["dev"], score=scores["dev"].sum(1))  # which fails wherever a member does
    dev.require_both_classes("dev")
    fitted = calibration.fit(scores["dev"], dev.genuine)
    trials = {group: replace(groups[group], score=fitted(values)) for group, values in scores.items()}
    options = replace(members[0].options, llr=True)
    if len(members) == 1:
        return OutsideSystem(label, trials, options)
    held_out = replace(dev, score=calibration.cross_validate(scores["dev"], *_people(dev)))
    return OutsideSystem(label, trials | {"dev": held_out}, options, trials["dev"].scores.eer_threshold)


def _people(trials: Trials) -> tuple[Array, Array]:
    """The claimed and the true person of each trial; stand-ins where they are unknown."""
    if not trials.anonymous:
        return trials.model_person[trials.model], trials.probe_person[trials.probe]
    claimed = np.arange(len(trials.score)) % PARTS
    return claimed, np.where(trials.genuine, claimed, claimed + PARTS)


def _trials(file: ScoreFile) -> Trials:
    """With the file's ids and columns."""
    trials = file.trials()
    if not trials.anonymous:
        return replace(trials, models=_listing(file.models), probes=_listing(file.probes))
    # The person of an anonymous probe is its trial's label, so each probe is listed once for each label.
    models, probes = _listing(file.models), _listing(file.probes, copies=2)
    probe = file.probes.index + len(probes.ids) // 2 * ~trials.genuine
    probe_person = np.arange(2).repeat(len(probes.ids) // 2)
    model_person = np.zeros(len(models.ids), int)
    return Trials(file.score, file.models.index, probe, model_person, probe_person, True, models, probes)


def _listing(side: Side, copies: int = 1) -> Listing:
    ids = side.names or [""] * (side.index.max() + 1)
    columns = {name: [*values] * copies for name, values in side.extra.items()}
    return Listing([*ids] * copies, [*(side.people or ())] * copies, columns)
