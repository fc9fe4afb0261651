"""Lists of trials: which model meets which probe, and whether the two are of one person."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import quote

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.formats import identifiers, layouts, trial_text
from sessvar_cli.formats.bulk import Coded

log = logging.getLogger(__name__)

PERSON = {"model": "claimed", "probe": "true"}  # the role of the column that names each side's people
NO_WORD = re.compile(r"\s|^#")
LICIT = ("", "none", "nan", "bonafide", "licit")  # types of attack that are none


@dataclass(frozen=True, eq=False)
class Side:
    """The models or the probes. Each list has one entry for each, or is None if the file does not say."""

    index: Array  # (N,): the entry of each trial
    ids: Sequence[str] | None = None
    people: Sequence[str] | None = None
    extra: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def names(self) -> Sequence[str]:
        """In Bob's four columns, a model is known only by its person."""
        return self.ids or self.people or ()

    def take(self, rows: Array) -> "Side":
        """Some of the trials, with only their entries."""
        index = self.index[rows]
        used = np.zeros(self.index.max() + 1, bool)
        used[index] = True

        def kept(column: Sequence[str]) -> list[str]:
            return [column[entry] for entry in np.flatnonzero(used).tolist()]

        extra = {name: kept(column) for name, column in self.extra.items()}
        renumbered = (used.cumsum(dtype=np.int32) - 1)[index]
        return Side(renumbered, self.ids and kept(self.ids), self.people and kept(self.people), extra)


@dataclass(frozen=True, eq=False)
class TrialList:
    path: Path
    models: Side
    probes: Side
    genuine: Array | None  # (N,), if the file has labels or names people

    def __len__(self) -> int:
        return len(self.models.index)

    def describe(self, row: int) -> str:
        return describe(self.models, self.probes, row)

    def find(self, models: Side, probes: Side) -> Array:
        """The row here of each of the given trials, by id; -1 where there is none."""
        if not (self.models.names and self.probes.ids):
            raise UserError(f"{self.path} does not name its models and probes. Give a file that has their ids.")
        own_models, model_numbers = _numbered(self.models.names)
        own_probes, probe_numbers = _numbered(self.probes.ids)
        shape = len(model_numbers) + 1, len(probe_numbers) + 1  # with a last place for the ids that are not here
        own = _pairs(own_models[self.models.index], own_probes[self.probes.index], shape)
        if _has_repeats(own):
            raise UserError(
                f"{self.path}: several trials share the ids {self.describe(_repeats(own)[0][0])}, so they cannot be "
                "matched with others. Give each model and probe its own id."
            )
        wanted = _pairs(_looked_up(models, model_numbers), _looked_up(probes, probe_numbers), shape)
        rows = np.arange(len(own), dtype=np.int32)
        if shape[0] * shape[1] <= 4 * len(own):  # nearly all meet all, so a table is small, and faster than sorting
            table = np.full(shape[0] * shape[1], -1, np.int32)
            table[own] = rows
            return table[wanted]
        rows = rows[own.argsort()]
        nearest = rows[own[rows].searchsorted(wanted).clip(max=len(own) - 1)]
        return np.where(own[nearest] == wanted, nearest, -1)

    def take(self, rows: Array) -> Self:
        genuine = None if self.genuine is None else self.genuine[rows]
        return replace(self, models=self.models.take(rows), probes=self.probes.take(rows), genuine=genuine)

    def without_repeats(self, score: Array | None = None) -> Self:
        """Each trial once. Its lines must agree, unless they could be of several models of one person."""
        if not self.probes.ids or not self.models.names:
            return self
        pairs = _pairs(self.models.index, self.probes.index, (len(self.models.names), len(self.probes.ids)))
        if not _has_repeats(pairs):
            return self
        later, earlier = _repeats(pairs)
        for what, values in {"labels": self.genuine, "scores": score}.items():
            if values is None or not (differ := _differ(values[later], values[earlier])).any():
                continue
            trial = self.describe(later[differ][0])
            if self.models.ids:
                raise UserError(f"{self.path}: the trial {trial} is repeated, with different {what}. Keep one line.")
            log.warning(f"{self.path}: {trial} has several scores. They count as several models of one person.")
            return self
        first = self.describe(later[0])
        log.warning(f"{self.path}: {len(later):,} of the lines repeat a trial, such as {first}. Each counts once.")
        return self.take(np.delete(np.arange(len(self), dtype=np.int32), later))


def read(path: Path) -> TrialList:
    """A key: the ids and the label of each trial, in the order of the file."""
    with trial_text.opened(path, scored=False) as text:
        return of_text(text)[0].without_repeats()


def of_text(text: trial_text.TrialText) -> tuple[TrialList, Array]:
    """The trials that are not attacks, and their scores if the text has any."""
    path = text.origin
    layout = text.layout
    groups = {role: layout.columns(role) for role in ("model", "probe", "label", "attack")}
    (models, probes, labels, attacks), score = text.read([list(group.values()) for group in groups.values()])
    if not len(models.codes):
        raise UserError(f"{path} holds no trials. Check that it is the right file.")
    listed = TrialList(path, _side("model", groups["model"], models), _side("probe", groups["probe"], probes), None)
    if not layout.header and listed.probes.people and len(set(listed.probes.names)) < len(listed.probes.names):
        log.warning(
            f"{path}: read as Bob's '{' '.join(layout.roles)}', though several people share a probe's name. "
            "If the columns are others, add a first line that names them."
        )
    if groups["label"]:
        listed = replace(listed, genuine=_labels(path, labels))
    if groups["attack"] and len(licit := _licit(path, attacks)) < len(listed):
        listed = listed.take(licit)
        score = score[licit] if len(score) else score
    return _labelled_by_people(listed), score


def describe(models: Side, probes: Side, row: int) -> str:
    names = [side.names[side.index[row]] for side in (models, probes) if side.names]
    return f"'{' '.join(names)}'" if len(names) == 2 else f"number {row + 1:,}"


def word(text: str) -> str:
    """An id for a file that is split at spaces: percent-encoded where it would split a line or start a comment."""
    return NO_WORD.sub(lambda match: quote(match[0]), text)


def _side(role: str, names: Mapping[str, int], coded: Coded) -> Side:
    columns = {name: [cells[at] for cells in coded.values] for at, name in enumerate(names)}
    ids, people, channels = columns.pop(role, None), columns.pop(PERSON[role], None), columns.pop("side", [])
    if ids and len(set(channels)) > 1:  # the two sides of one of NIST's telephone calls are two probes
        ids = [f"{segment}-{channel}" for segment, channel in zip(ids, channels, strict=True)]
    extra = {name.removeprefix(layouts.PREFIXES[role]): column for name, column in columns.items()}
    return Side(coded.codes, ids, people, extra)


def _licit(path: Path, attacks: Coded) -> Array:
    """The rows that are no presentation attack. Bob lists those among the others, but they are not impostors."""
    rows = np.flatnonzero(np.array([kind.lower() in LICIT for (kind,) in attacks.values])[attacks.codes])
    if not len(rows):
        raise UserError(f"{path} holds only attacks (probe_attack_type). Give a file of licit trials.")
    if left_out := len(attacks.codes) - len(rows):
        log.warning(f"{path}: {left_out:,} rows are attacks (probe_attack_type), and are left out.")
    return rows


def _labels(path: Path, coded: Coded) -> Array:
    texts = [text for (text,) in coded.values]
    if {"0", "-1"} <= set(texts):
        raise UserError(f"{path} has both 0 and -1 as labels, which is ambiguous. Give all impostor trials one label.")
    return np.array([layouts.label(text) for text in texts], bool)[coded.codes]


def _labelled_by_people(listed: TrialList) -> TrialList:
    claimed, true = listed.models.people, listed.probes.people
    if not (claimed and true):
        return listed
    for _, question in identifiers.near_twins(claimed, true):
        raise UserError(f"{listed.path}: {question}")
    people = np.unique([*claimed, *true], return_inverse=True)[1].astype(np.int32)
    genuine = people[: len(claimed)][listed.models.index] == people[len(claimed) :][listed.probes.index]
    if listed.genuine is not None and (differ := genuine != listed.genuine).any():
        trial = listed.describe(int(differ.argmax()))
        raise UserError(f"{listed.path}: the label of the trial {trial} contradicts its people. Correct one of them.")
    return replace(listed, genuine=genuine)


def _numbered(ids: Sequence[str]) -> tuple[Array, dict[str, int]]:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(word(id), len(numbers)) for id in ids], np.int32), numbers


def _looked_up(side: Side, numbers: Mapping[str, int]) -> Array:
    return np.array([numbers.get(word(id), len(numbers)) for id in side.names], np.int32)[side.index]


def _pairs(model: Array, probe: Array, shape: tuple[int, int]) -> Array:
    """One number for each trial, in as few bytes as will do."""
    pairs: Array = probe.astype(np.int32 if shape[0] * shape[1] < 2**31 else np.int64)
    pairs *= shape[0]
    pairs += model
    return pairs


def _has_repeats(pairs: Array) -> bool:
    ordered = np.sort(pairs)
    return bool((ordered[1:] == ordered[:-1]).any())


def _repeats(pairs: Array) -> tuple[Array, Array]:
    """The rows that repeat a trial, and the row before each that has the same."""
    order = pairs.argsort(kind="stable")
    same = np.diff(pairs[order]) == 0
    return order[1:][same], order[:-1][same]


def _differ(first: Array, second: Array) -> Array:
    return (first != second) & ~(np.isnan(first) & np.isnan(second))
