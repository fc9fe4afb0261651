"""Systems that are known only by their score files: evaluated, calibrated and fused with no protocol."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.config.schema import FUSION
from sessvar_cli.errors import UserError, some
from sessvar_cli.evaluation import selection, summary
from sessvar_cli.evaluation.metrics import Options
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.evaluation.trials import Decisions, Listing, Trials
from sessvar_cli.formats import scorefiles
from sessvar_cli.formats.scorefiles import ScoreFile
from sessvar_cli.formats.trial_lists import Side
from sessvar_cli.scoring import calibration

log = logging.getLogger(__name__)

PARTS = 50  # into which trials without people are dealt, to cross-validate a fusion


@dataclass(frozen=True, eq=False)
class OutsideSystem:
    label: str
    files: Mapping[str, ScoreFile]  # by group
    options: Options
    calibrated: bool = False
    held_out: Array | None = None  # a fusion's cross-validated dev scores, by which it is judged there

    def rows(self) -> list[Row]:
        row, _ = self._summary
        fused = {} if self.held_out is None else {"cross_validated": True}
        settings = {"calibrate": True} if self.calibrated and not fused else {}
        return [{"system": self.label, "norm": "none", **row, **fused, "settings": settings}]

    def decisions(self, group: str) -> Iterator[Decisions]:
        trials = self._unseen(group)
        yield Decisions(trials, trials.scores.eer_threshold if group == "dev" else self.rows()[0]["threshold"])

    def resampled(self) -> Array:
        _, resampled = self._summary
        return resampled

    @cached_property
    def _summary(self) -> tuple[Row, Array]:
        threshold = None if self.held_out is None else selection.fused_threshold(self.files["dev"].trials())
        return summary.summarise(self._unseen, list(self.files), self.options, threshold)

    def _unseen(self, group: str) -> Trials:
        trials = _trials(self.files[group])
        return replace(trials, score=self.held_out) if group == "dev" and self.held_out is not None else trials


def load(
    paths: Mapping[str, Sequence[Path]], keys: Sequence[Path], distances: bool, options: Options
) -> list[OutsideSystem]:
    """`paths` has each system's dev file and any eval file. All systems must have scored the same trials."""
    loaded = {name: scorefiles.load_labelled(own, keys, distances) for name, own in paths.items()}
    references = [max(group, key=_richness) for group in zip(*loaded.values(), strict=True)]
    if len(references) > 1:
        for dev, test in loaded.values():
            _refuse_the_same_scores(dev, test)
        _warn_of_shared_people(*references)
    systems = []
    for name, own in loaded.items():
        aligned = map(_in_the_form_of, references, own)
        systems.append(OutsideSystem(name, dict(zip(("dev", "eval"), aligned, strict=False)), options))
    return systems


def fused(members: Sequence[OutsideSystem]) -> OutsideSystem:
    if len(members) < 2 or any(one.label == FUSION for one in members):
        raise UserError(f"--fuse needs two systems or more, none of them named '{FUSION}'. Repeat --dev NAME=FILE.")
    return replace(calibrated(*members), label=FUSION)


def calibrated(*members: OutsideSystem) -> OutsideSystem:
    """Likelihood ratios from the scores of one system or several. The weights come from dev."""
    first = members[0]
    scores = {group: np.column_stack([one.files[group].score for one in members]) for group in first.files}
    dev = replace(first.files["dev"].trials(), score=scores["dev"].sum(1))  # which fails wherever a member does
    dev.require_both_classes("dev")
    fitted = calibration.fit(scores["dev"], dev.genuine)
    files = {group: replace(file, score=fitted(scores[group])) for group, file in first.files.items()}
    held_out = calibration.cross_validate(scores["dev"], *_people(dev)) if len(members) > 1 else None
    return OutsideSystem(first.label, files, replace(first.options, llr=True), True, held_out)


def _richness(file: ScoreFile) -> tuple[bool, int, int, Path]:
    """How much a file says of its trials: people, columns, ids. The path settles a tie, so that no order does."""
    models, probes = file.models, file.probes
    columns = len(models.extra) + len(probes.extra)
    return bool(models.people and probes.people), columns, bool(models.ids) + bool(probes.ids), file.path


def _in_the_form_of(reference: ScoreFile, file: ScoreFile) -> ScoreFile:
    return file if file is reference else replace(reference, score=file.aligned_with(reference))


def _refuse_the_same_scores(dev: ScoreFile, test: ScoreFile) -> None:
    """In any order and layout. Coarse scores of other probes may agree by chance."""
    if len(dev) != len(test) or (
        dev.probes.ids and test.probes.ids and set(dev.probes.ids).isdisjoint(test.probes.ids)
    ):
        return
    if np.array_equal(np.sort(dev.score), np.sort(test.score), equal_nan=True):
        raise UserError(
            f"--dev {dev.path} and --eval {test.path} hold the same scores, so the threshold would be tested on the "
            "trials that set it. Give other trials as --eval, or leave it out."
        )


def _warn_of_shared_people(dev: ScoreFile, test: ScoreFile) -> None:
    """Where a file names no people, its models stand for them."""
    first, second = ({*(one.models.people or one.models.names), *(one.probes.people or ())} for one in (dev, test))
    if shared := sorted(first & second):
        log.warning(
            f"{dev.path} and {test.path} share people: {some(shared)}. The threshold is set on them, so eval's "
            "figures may be better than those of new people."
        )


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
