"""A protocol: who trains, who is enrolled, and which trials are run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.protocols.lists import (
    GROUPS,
    MODELS,
    PROBES,
    T_MODELS,
    TRAIN,
    Z_PROBES,
    Entry,
    Lists,
    template_of,
)

ROLES = {"models": MODELS, "probes": PROBES, "t_models": T_MODELS, "z_probes": Z_PROBES}
NO_FILE, UNKNOWN = -1, -2  # in place of a template's number


class Sample(NamedTuple):
    """Samples sort by person, so that a person's samples share shards."""

    subject: str
    id: str
    view: str  # "" for the file as it is; else how it is altered, as in "degraded"
    file: str
    marks: Marks | None

    @property
    def name(self) -> str:
        return f"{self.id}#{self.view}" if self.view else self.id

    def copy(self, number: int) -> "Sample":
        """One of the further sessions that augmentation makes of it, numbered from 0."""
        return self._replace(view=f"{self.view}copy-{number + 1}")


class Template(NamedTuple):
    subject: str
    id: str
    samples: tuple[Sample, ...]
    extra: Mapping[str, str] = {}  # the other columns of its first row
    origin: str = ""


@dataclass(frozen=True, eq=False)
class Group:
    models: Sequence[Template]
    probes: Sequence[Template]
    t_models: Sequence[Template]
    z_probes: Sequence[Template]
    pairs: Array | None  # (2, N): model and probe of each trial, ordered by probe; None when all meet all

    def trials(self) -> tuple[Array, Array]:
        """The model and the probe of every trial, ordered by probe and then by model."""
        if self.pairs is not None:
            return self.pairs[0], self.pairs[1]
        models, probes = (np.arange(len(role), dtype=np.int32) for role in (self.models, self.probes))
        return np.tile(models, len(probes)), probes.repeat(len(models))

    def span(self, probes: slice) -> slice:
        """Where the trials of a run of probes lie."""
        ends = np.array([probes.start, probes.stop])
        return slice(
            *(ends * len(self.models) if self.pairs is None else self.pairs[1].searchsorted(ends.astype(np.int32)))
        )

    def scored(self, scores: Array) -> Trials:
        people = [one.subject for one in self.models], [one.subject for one in self.probes]
        return Trials.named(scores, *self.trials(), people)

    def templates(self, role: str) -> Sequence[Template]:
        return getattr(self, role)


@dataclass(frozen=True, eq=False)
class Protocol:
    train: dict[str, list[Sample]]  # "" is the whole training set; other names are lists for ubm.subset
    groups: dict[str, Group]
    origins: dict[Sample, str] = field(default_factory=dict)  # the file and line that first list each sample

    @property
    def reported(self) -> str:
        """The group that results are given for: eval or, without one, dev."""
        return "eval" if "eval" in self.groups else "dev"

    def training_samples(self) -> Iterator[Sample]:
        return (sample for samples in self.train.values() for sample in samples)

    def test_samples(self) -> Iterator[Sample]:
        return (
            sample for group in self.groups.values() for role in ROLES for sample in samples_of(group.templates(role))
        )

    def with_probe_view(self, view: str) -> "Protocol":
        """With altered samples in the place of the probes' and Z-probes'."""

        def altered(templates: Sequence[Template]) -> list[Template]:
            return [one._replace(samples=tuple(s._replace(view=view) for s in one.samples)) for one in templates]

        groups = {
            name: replace(g, probes=altered(g.probes), z_probes=altered(g.z_probes)) for name, g in self.groups.items()
        }
        return replace(self, groups=groups)


def samples_of(*roles: Iterable[Template]) -> list[Sample]:
    return [sample for templates in roles for template in templates for sample in template.samples]


def by_person(samples: Iterable[Sample]) -> list[list[Sample]]:
    """The samples of each person, from samples that are in order."""
    return [list(own) for _, own in groupby(samples, attrgetter("subject"))]


def assemble(lists: Lists, sample_of: Callable[[Entry], Sample | None]) -> Protocol:
    """Group the rows into templates, in an order that does not depend on the order of the rows.

    Faults are added to `lists.problems`.
    """
    origins: dict[Sample, str] = {}
    by_id: dict[str, Sample] = {}
    templates: dict[str, list[Template]] = {}
    for name, entries in lists.entries.items():
        rows: dict[str, list[tuple[Entry, Sample]]] = {}
        for entry in entries:
            if sample := sample_of(entry):
                origins.setdefault(sample, entry.origin)
                if (first := by_id.setdefault(sample.id, sample)) != sample:
                    lists.problems.append(
                        f"{entry.origin}: {sample.id} has another person, file, part or eyes at {origins[first]}. "
                        "Make them agree, or tell the rows apart with a 'key' column."
                    )
                grouped = name.partition("/")[2] in ROLES.values()
                rows.setdefault(template_of(name, entry) if grouped else entry.subject, []).append((entry, sample))
        templates[name] = sorted(_template(id, members, lists.problems) for id, members in rows.items())

    def listed(group: str, role: str) -> list[Template]:
        own = templates.get(f"{group}/{ROLES[role]}", [])
        return own or templates.get(f"train/{ROLES[role]}", [])

    groups = {}
    for name in GROUPS:
        if f"{name}/{MODELS}" in templates or f"{name}/{PROBES}" in templates:
            group = Group(**{role: listed(name, role) for role in ROLES}, pairs=None)
            groups[name] = replace(group, pairs=_pairs(lists, name, group)) if name in lists.pairs else group
    train = {
        "" if name == TRAIN else name.removeprefix("train/"): [sample for one in people for sample in one.samples]
        for name, people in templates.items()
        if name.startswith("train/") and not name.endswith((T_MODELS, Z_PROBES))
    }
    return Protocol({"": []} | train, groups, origins)


def _template(id: str, members: list[tuple[Entry, Sample]], problems: list[str]) -> Template:
    first, sample = members[0]
    if len(members) == 1:
        return Template(first.subject, id, (sample,), first.extra, first.origin)
    seen: dict[object, str] = {}
    for entry, sample in members:
        if entry.subject != first.subject:
            problems.append(
                f"{entry.origin}: the template '{id}' is of '{first.subject}' at {first.origin}. "
                "Give each person their own."
            )
        if (content := (sample.file, sample.marks)) in seen:
            problems.append(
                f"{entry.origin}: {entry.path} is listed already at {seen[content]}. Remove one of the rows."
            )
        seen[content] = entry.origin
    members.sort(key=lambda member: member[1].id)
    return Template(first.subject, id, tuple(sample for _, sample in members), first.extra, first.origin)


def _pairs(lists: Lists, name: str, group: Group) -> Array:
    models, probes = ({one.id: i for i, one in enumerate(role)} for role in (group.models, group.probes))
    for role, numbers in ((MODELS, models), (PROBES, probes)):  # a missing file has its own message
        for entry in lists.entries.get(f"{name}/{role}", []):
            numbers.setdefault(template_of(role, entry), NO_FILE)
    listed = lists.pairs[name]
    model = np.array([models.get(pair.model, UNKNOWN) for pair in listed], np.int32)
    probe = np.array([probes.get(pair.probe, UNKNOWN) for pair in listed], np.int32)
    for row in np.flatnonzero(probe == UNKNOWN):
        probe[row] = probes.get(listed[row].probe.replace("\\", "/"), UNKNOWN)
    for row in np.flatnonzero((model == UNKNOWN) | (probe == UNKNOWN)):
        pair = listed[row]
        kind, unknown = ("model", pair.model) if model[row] == UNKNOWN else ("probe", pair.probe)
        lists.problems.append(f"{pair.origin}: {name} has no {kind} '{unknown}'. Correct the id or list the template.")

    rows = np.flatnonzero((model >= 0) & (probe >= 0))
    places = probe[rows].astype(np.int64) * len(group.models) + model[rows]
    _, firsts, trial = np.unique(places, return_index=True, return_inverse=True)
    kept = rows[firsts]
    for row, first in np.column_stack([rows, kept[trial]])[rows != kept[trial]]:
        lists.problems.append(
            f"{listed[row].origin}: this trial is listed already at {listed[first].origin}. Remove one."
        )
    return np.stack([model[kept], probe[kept]])
