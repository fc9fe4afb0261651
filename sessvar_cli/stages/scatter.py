"""The within- and between-class ratios of section 6, as an artifact."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.evaluation.variation import Scatter, ratios
from sessvar_cli.protocols.protocol import by_person
from sessvar_cli.stages.matching import Blueprint
from sessvar_cli.stages.pools import Selection, batches, holding
from sessvar_cli.systems.base import System
from sessvar_cli.systems.mixture import FactorSystem
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.artifact import Artifact, Task

SYSTEMS = ("isv", "jfa")


class Analyze(Artifact):
    """Over the enrolment and probe samples of eval, or of dev where there is no eval."""

    stage = "analyze"

    def __init__(self, system: Blueprint) -> None:
        group = system.protocol.groups[system.protocol.reported]
        samples = sorted({s for one in (*group.models, *group.probes) for s in one.samples}, key=lambda s: s[:3])
        people = by_person(samples)
        self.system, self.batches = (system, [people[rows] for rows in batches([len(person) for person in people])])
        self.parts = [f"{index:05}" for index in range(len(self.batches))]
        inputs = [*system.trained.values(), *holding(system.samples, samples)]
        listed = {"analysed samples": digests.of_value([sample[:3] for sample in samples])}
        super().__init__(system.config.work, system.recipe.kind, system.params, inputs, listed)

    def task(self, index: int) -> Task:
        return partial(
            _scatter, self.system.loader(self.lineage(0)), Selection.of(self.system.samples, self.batches[index])
        )

    def ratios(self) -> dict[str, float]:
        parts = [self.stored(index).read() for index in range(len(self.parts))]
        totals = {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}
        client, whole = (
            Scatter(*(totals[f"{name}/{field}"] for field in Scatter._fields)) for name in ("client", "whole")
        )
        return dict(zip(("within_ratio", "between_ratio"), ratios(client, whole), strict=True))


def _scatter(load: Callable[[], System], selection: Selection) -> Arrays:
    system = load()
    assert isinstance(system, FactorSystem)
    samples = selection.load(*system.fields)
    acquired: Array = samples["lengths"] > 0
    client, session = system.decompose(samples)
    return {
        f"{name}/{field}": np.asarray(value)
        for name, vectors in (("client", client), ("whole", client + session))
        for field, value in Scatter.of(vectors[acquired], selection.owner[acquired])._asdict().items()
    }
