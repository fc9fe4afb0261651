"""The stage `enroll`, and the batches of templates that it shares with `score`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.protocols.protocol import Protocol, Template
from sessvar_cli.stages.loader import SystemLoader
from sessvar_cli.stages.shards import BATCH_SAMPLES, PerSample, Selection, batches, holding
from sessvar_cli.systems.base import System
from sessvar_cli.workspace import digests, files
from sessvar_cli.workspace.artifact import Artifact, Task
from sessvar_cli.workspace.files import Stored

FEATURE_SAMPLES = 16  # probes in a file, where each score costs a pass over the probe's features
Files = Sequence[tuple[slice, Stored]]  # each with the rows of its templates


@dataclass(frozen=True, eq=False)
class Blueprint:
    """A system, as the artifacts that it is made of."""

    system: System
    protocol: Protocol
    features: Sequence[PerSample]
    encoded: Sequence[PerSample]
    trained: Mapping[str, Artifact]


class Batch(NamedTuple):
    """The templates in one file."""

    group: str
    role: str
    rows: slice
    templates: Sequence[Template]


@dataclass(frozen=True, eq=False)
class Templates:
    """A batch's samples, as a task reads them."""

    ids: list[str]
    group: str
    role: str
    selection: Selection | None  # None for a system that reads only the trials

    def load(self, fields: Sequence[str], features: bool = False) -> tuple[Arrays, Array, Array]:
        """The samples, their owners, and each template's number of vectors."""
        if self.selection is None:
            names = files.encode(f"{self.group}/{self.role}/{id}" for id in self.ids)
            return {"templates": names}, np.arange(len(names)), np.ones(len(names), np.int64)
        samples = self.selection.features() if features else self.selection.load(*fields)
        owner = self.selection.owner
        return samples, owner, np.bincount(owner, samples["lengths"]).astype(np.int64)


class ByTemplate(Artifact):
    """One file for each batch of the templates that have certain roles."""

    roles: Sequence[str]

    def __init__(
        self,
        blueprint: Blueprint,
        params: Mapping[str, Any],
        inputs: Sequence[Artifact] = (),
        from_features: bool = False,
        trials: object = None,
    ) -> None:
        self.blueprint = blueprint
        self.protocol = blueprint.protocol
        self.sources = blueprint.features if from_features else blueprint.encoded
        self.batches = list(_batches(self.protocol, self.roles, FEATURE_SAMPLES if from_features else BATCH_SAMPLES))
        self.parts = [f"{batch.group}-{batch.role}-{batch.rows.start:07}" for batch in self.batches]
        templates = [template for batch in self.batches for template in batch.templates]
        members = [(one.subject, one.id, [sample.name for sample in one.samples]) for one in templates]
        listed = {f"list of {self.roles[0]}": digests.of_value([self.parts, members, trials])}
        sources = holding(self.sources, (sample for template in templates for sample in template.samples))
        system = blueprint.system
        super().__init__(
            system.config.work, system.name, params, [*inputs, *blueprint.trained.values(), *sources], listed
        )

    def loader(self) -> SystemLoader:
        return SystemLoader.of(self.blueprint.system, self.blueprint.trained, self)

    def templates(self, batch: Batch) -> Templates:
        selection = Selection.of(self.sources, [one.samples for one in batch.templates]) if self.sources else None
        return Templates([one.id for one in batch.templates], batch.group, batch.role, selection)

    def batches_of(self, group: str, role: str) -> dict[int, Batch]:
        return {i: batch for i, batch in enumerate(self.batches) if (batch.group, batch.role) == (group, role)}

    def files(self, group: str, role: str) -> Files:
        return [(batch.rows, self.stored(i)) for i, batch in self.batches_of(group, role).items()]


class Enroll(ByTemplate):
    stage = "enroll"
    roles = ("models", "t_models")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint, blueprint.system.enrolment_keys() | blueprint.system.plug_in_keys)

    def task(self, index: int) -> Task:
        return partial(_enroll, self.loader(), self.templates(self.batches[index]))


def _enroll(load: SystemLoader, templates: Templates) -> Arrays:
    system = load()
    samples, owner, lengths = templates.load(system.fields)
    return {"models": system.enroll(samples, owner), "lengths": lengths, "ids": files.encode(templates.ids)}


def _batches(protocol: Protocol, roles: Sequence[str], limit: int) -> Iterator[Batch]:
    for name, group in protocol.groups.items():
        for role in roles:
            templates = group.templates(role)
            for rows in batches([len(template.samples) for template in templates], limit):
                yield Batch(name, role, rows, templates[rows])
