"""The within- and between-class ratios of section 6, as an artifact."""

from functools import partial

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.evaluation.variation import Scatter, ratios
from sessvar_cli.protocols.protocol import by_person
from sessvar_cli.stages.loader import SystemLoader
from sessvar_cli.stages.matching import Blueprint
from sessvar_cli.stages.shards import Selection, batches, holding, identity
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.artifact import Artifact, Task


class Analyze(Artifact):
    """Over the enrolment and probe samples of eval, or of dev where there is no eval."""

    stage = "analyze"

    def __init__(self, blueprint: Blueprint) -> None:
        group = blueprint.protocol.groups[blueprint.protocol.reported]
        samples = sorted({sample for one in (*group.models, *group.probes) for sample in one.samples}, key=identity)
        people = by_person(samples)
        self.blueprint = blueprint
        self.batches = [people[rows] for rows in batches([len(person) for person in people])]
        self.parts = [f"{index:05}" for index in range(len(self.batches))]
        system = blueprint.system
        inputs = [*blueprint.trained.values(), *holding(blueprint.encoded, samples)]
        listed = {"analysed samples": digests.of_value([identity(sample) for sample in samples])}
        super().__init__(system.config.work, system.name, system.enrolment_keys() | system.plug_in_keys, inputs, listed)

    def task(self, index: int) -> Task:
        load = SystemLoader.of(self.blueprint.system, self.blueprint.trained, self)
        return partial(_scatter, load, Selection.of(self.blueprint.encoded, self.batches[index]))

    def ratios(self) -> dict[str, float]:
        parts = [self.stored(index).read() for index in range(len(self.parts))]
        totals = {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}
        client, whole = (
            Scatter(*(totals[f"{name}/{field}"] for field in Scatter._fields)) for name in ("client", "whole")
        )
        return dict(zip(("within_ratio", "between_ratio"), ratios(client, whole), strict=True))


def _scatter(load: SystemLoader, selection: Selection) -> Arrays:
    system = load()
    samples = selection.load(*system.fields)
    acquired: Array = samples["lengths"] > 0
    client, session = system.decompose(samples)
    return {
        f"{name}/{field}": np.asarray(value)
        for name, vectors in (("client", client), ("whole", client + session))
        for field, value in Scatter.of(vectors[acquired], selection.owner[acquired])._asdict().items()
    }
