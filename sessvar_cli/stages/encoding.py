"""The stages `stats` and `embed`: what a system makes of each sample."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.loader import StoredModels, SystemLoader
from sessvar_cli.stages.matching import Blueprint
from sessvar_cli.stages.reading import Sources, reading_keys
from sessvar_cli.stages.shards import PerSample, SampleSet, vectors_of
from sessvar_cli.systems.base import System, stacked
from sessvar_cli.systems.embedding import EmbeddingSystem
from sessvar_cli.workspace import files
from sessvar_cli.workspace.artifact import Artifact, Task


class Encode(PerSample):
    """From stored features or, for a system without a front end, from the samples themselves."""

    def __init__(
        self, system: System, samples: SampleSet, features: PerSample | None, trained: Mapping[str, Artifact]
    ) -> None:
        self.stage = system.encoded_by
        self.system = system
        self.trained = {name: trained[name] for name in system.encoder}
        params = system.encoding_keys() | ({} if features else reading_keys(system.config, samples))
        super().__init__(system.config.work, samples, params, features, list(self.trained.values()))
        if self.stage == "embed":
            self.tags.append(system.name)

    def problems(self) -> Iterator[str]:
        if not self.ready:
            self.system.require()
        return iter(())

    def task(self, index: int) -> Task:
        load = SystemLoader.of(self.system, self.trained, self)
        if self.source:
            return partial(_of_features, load, self.source.stored(index))
        return partial(_of_samples, load, Sources.of(self.system.config, self.samples, self.samples.shards[index]))


def embeddings_of(blueprint: Blueprint) -> dict[Sample, Array]:
    """Of an embedding system whose artifacts are built: each acquired sample's, before any back end."""
    system = blueprint.system.load(StoredModels({name: one.stored() for name, one in blueprint.trained.items()}))
    assert isinstance(system, EmbeddingSystem)
    found: dict[Sample, Array] = {}
    for artifact in blueprint.encoded:
        for index, samples in enumerate(artifact.samples.shards):
            shard = artifact.stored(index).read("lengths", *system.fields)
            rows = zip(samples, system.embeddings(shard), shard["lengths"], strict=True)
            found |= {sample: vector for sample, vector, length in rows if length}
    return found


def _of_features(load: SystemLoader, features: files.Stored) -> Arrays:
    ids = features.read("ids")["ids"]
    return stacked(map(load().measured, vectors_of(features, range(len(ids))))) | {"ids": ids}


def _of_samples(load: SystemLoader, sources: Sources) -> Arrays:
    system = load()
    rows = sources.convert(system.represent, lambda: system.measured(np.empty(0)))
    return stacked(rows) | {"ids": files.encode(sample.name for sample in sources.samples)}
