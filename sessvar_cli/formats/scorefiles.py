"""Score files from any tool, in which every trial is accounted for."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.formats import trial_lists, trial_text
from sessvar_cli.formats.trial_lists import Side, TrialList

log = logging.getLogger(__name__)

CLEARLY_REVERSED = 0.5  # how much more of the impostors lie above the genuine median than below it
FAR_IF_REPEATED = 2  # a gap to the next score, in widths of the middle 90% of the scores
FAR_IF_SINGLE = 100
ENOUGH_SCORES = 20  # to know that width


@dataclass(frozen=True, eq=False)
class ScoreFile(TrialList):
    score: Array  # (N,): higher means more alike; NaN where a sample could not be acquired

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), score=self.score[rows])

    def trials(self) -> Trials:
        """With people, for intervals and ranks, if the file names them or its labels show who they are."""
        if self.genuine is None:
            raise UserError(f"{self.path} has no labels. Give its trial list with --trials.")
        claimed, true = self.models.people, self.probes.people
        people = (claimed, true) if claimed and true else _linked_people(self.models, self.probes, self.genuine)
        if people is None:
            return Trials.labelled(self.score, self.genuine)
        return Trials.named(self.score, self.models.index, self.probes.index, people)

    def aligned_with(self, first: "ScoreFile") -> Array:
        """The scores in the order of another file of the same trials. Without ids, their orders must agree."""
        cure = "Give files of the same trials, with the ids of their models and probes."
        if len(self) != len(first):
            raise UserError(f"{self.path} has {len(self):,} trials, and {first.path} has {len(first):,}. {cure}")
        if all(one.models.names and one.probes.ids for one in (self, first)):
            rows = self._rows_of(first.models, first.probes)
        else:
            log.warning(f"Without ids, {self.path} and {first.path} are matched line by line.")
            rows = np.arange(len(self), dtype=np.int32)
        _require_same_labels(first, self, rows, cure)
        return self.score[rows]

    def _rows_of(self, models: Side, probes: Side) -> Array:
        rows = self.find(models, probes)
        if missing := np.count_nonzero(rows < 0):
            raise UserError(
                f"{self.path} has no score for {missing:,} of the {len(rows):,} trials, such as "
                f"{trial_lists.describe(models, probes, int(rows.argmin()))}; its own first trial is "
                f"{self.describe(0)}. Score every trial, with nan for a failure to acquire, under the same ids."
            )
        return rows


def load(path: Path, distances: bool = False) -> ScoreFile:
    """A score file in any known layout, with or without labels. Distances are negated."""
    with trial_text.opened(path, scored=True) as text:
        listed, score = trial_lists.of_text(text)
    _warn_of_sentinels(path, score)
    if distances or text.layout.name("score") == "distance":
        log.info(f"{path}: the scores are distances, so they and their thresholds are negated.")
        score = -score
    return ScoreFile(path, listed.models, listed.probes, listed.genuine, score).without_repeats(score)


def load_labelled(paths: Sequence[Path], keys: Sequence[Path] = (), distances: bool = False) -> list[ScoreFile]:
    """The files of one system, such as dev and eval. With `keys`, just their trials, which must all be scored."""
    files = [load(path, distances) for path in paths]
    if keys:
        files = _joined(files, keys)
    for file in files:
        if file.genuine is None:
            raise UserError(f"{file.path} has no labels. Give its trial list with --trials.")
        cure = "Leave out --distances." if distances else "If the scores are distances, add --distances."
        check_direction(file.path, file.score, file.genuine, cure)
    return files


def check_direction(origin: Path, score: Array, genuine: Array, cure: str) -> None:
    """Refuse scores whose EER would be far past 50%. Just past it may be chance, and gets a warning."""
    own = score[genuine & ~np.isnan(score)]
    if not len(own):
        return
    middle = np.median(own)
    above, below = (np.count_nonzero(side & ~genuine) for side in (score > middle, score < middle))
    message = f"In {origin}, impostors score higher than genuine trials. {cure} Else check the labels."
    if above - below > CLEARLY_REVERSED * np.count_nonzero(~genuine & ~np.isnan(score)):
        raise UserError(message)
    if above > below:
        log.warning(message)


def _joined(files: Sequence[ScoreFile], keys: Sequence[Path]) -> list[ScoreFile]:
    """The keys' trials, with their labels."""
    labels = [np.full(len(file), -1, np.int8) for file in files]
    for key in map(trial_lists.read, keys):
        assert key.genuine is not None
        scored = np.zeros(len(key), bool)
        for file, label in zip(files, labels, strict=True):
            rows = file.find(key.models, key.probes)
            found = rows >= 0
            rows, genuine = rows[found], key.genuine[found]
            earlier = label[rows] if file.genuine is None else file.genuine[rows]
            if (differ := earlier == ~genuine).any():
                trial = file.describe(rows[differ.argmax()])
                raise UserError(f"The trial {trial} has one label in {key.path}, and another elsewhere. Correct one.")
            label[rows] = genuine
            scored |= found
        if not scored.all():
            raise UserError(
                f"{np.count_nonzero(~scored):,} of the {len(key):,} trials in {key.path} have no score, such as "
                f"{key.describe(int(scored.argmin()))}; the first in {files[0].path} is {files[0].describe(0)}. "
                "Score every trial, with nan for a failure to acquire, under the same ids."
            )
    return [_listed(file, label) for file, label in zip(files, labels, strict=True)]


def _listed(file: ScoreFile, label: Array) -> ScoreFile:
    """Without the trials whose label is -1, which no key lists. A file that no key is about needs its own labels."""
    rows = np.flatnonzero(label >= 0)
    if not len(rows):
        if file.genuine is None:
            raise UserError(
                f"The scores in {file.path} are in no trial list, such as {file.describe(0)}. Add theirs with --trials."
            )
        log.info(f"{file.path} has none of the listed trials, so it is used whole, with its own labels.")
        return file
    labelled = replace(file, genuine=label > 0)
    if len(rows) == len(file):
        return labelled
    log.warning(
        f"{file.path}: {len(file) - len(rows):,} of its {len(file):,} scores are in no trial list, such as "
        f"{file.describe(int(label.argmin()))}, and are left out."
    )
    return labelled.take(rows)


def _warn_of_sentinels(path: Path, score: Array) -> None:
    """Some tools write a number such as -999 for a failure. It shows as a highest or lowest score far from all else."""
    known = np.sort(score)
    known = known[: known.searchsorted(np.nan)]
    for ordered in (known, known[::-1]) if len(known) else ():
        value = float(ordered[0])
        count = int(known.searchsorted(value, "right") - known.searchsorted(value))
        others = ordered[count:]
        if len(others) < ENOUGH_SCORES:
            continue
        gap = abs(value - float(others[0]))
        spread = abs(others[len(others) // 20] - others[-1 - len(others) // 20])
        if gap > spread * (FAR_IF_REPEATED if count > 1 else FAR_IF_SINGLE) > 0:
            log.warning(
                f"{path}: {value:g} is the score of {count:,} of the trials, and lies far from all others. "
                "If it marks a failure to acquire, write nan in its place."
            )


def _require_same_labels(first: ScoreFile, second: ScoreFile, rows: Array, cure: str) -> None:
    if first.genuine is None or second.genuine is None or not (differ := first.genuine != second.genuine[rows]).any():
        return
    trial = first.describe(int(differ.argmax()))
    raise UserError(f"The trial {trial} has one label in {first.path}, and another in {second.path}. {cure}")


def _linked_people(models: Side, probes: Side, genuine: Array) -> tuple[list[str], list[str]] | None:
    """The people of the models and of the probes: ids that genuine trials link are one person, named by the first.

    None if that leaves doubt: an id has no genuine trial, or an impostor trial lies within a person.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not (models.ids and probes.ids):
        return None
    ids, nodes = np.unique([*models.ids, *probes.ids], return_inverse=True)
    of_model, of_probe = np.split(nodes.astype(np.int32), [len(models.ids)])
    links = of_model[models.index[genuine]], of_probe[probes.index[genuine]]
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(len(ids), len(ids)))
    person = connected_components(graph, directed=False)[1]
    same = person[of_model][models.index] == person[of_probe][probes.index]
    if len(np.union1d(*links)) < len(ids) or (same != genuine).any():
        return None
    names = ids[np.unique(person, return_index=True)[1]][person]
    return names[of_model].tolist(), names[of_probe].tolist()
