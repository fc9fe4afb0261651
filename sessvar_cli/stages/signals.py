"""The stages `preprocess` and `extract`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sessvar_cli import registry
from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.modalities.extraction import FrontEnd, plug_in_keys
from sessvar_cli.stages.reading import Sources, reading_keys
from sessvar_cli.stages.shards import PerSample, SampleSet, Unextracted, extracted, unstack
from sessvar_cli.workspace import files
from sessvar_cli.workspace.artifact import Task
from sessvar_cli.workspace.optional import OptionalArtifact


class Preprocess(PerSample):
    stage = "preprocess"
    dataset = "signals"

    def __init__(self, config: Config, samples: SampleSet, front: FrontEnd) -> None:
        params = front.preprocess_keys() | plug_in_keys(registry.FRONT_ENDS, front.name, front.options)
        super().__init__(config.work, samples, params | reading_keys(config, samples))
        self.config = config
        self.front = front

    def task(self, index: int) -> Task:
        sources = Sources.of(self.config, self.samples, self.samples.shards[index])
        return partial(_preprocess, self.front, self.dataset, sources)


class ImportFeatures(Preprocess):
    """Stands in for both stages when the files hold features."""

    stage = "extract"
    dataset = "features"


class Extract(PerSample):
    stage = "extract"

    def __init__(self, signals: Preprocess, front: FrontEnd) -> None:
        super().__init__(signals.work, signals.samples, front.extract_keys(), signals)
        self.signals = signals
        self.front = front

    def task(self, index: int) -> Task:
        return partial(_extract, self.front, self.signals.stored(index))


class CheapExtract(OptionalArtifact, Extract):
    def in_memory(self, index: int) -> files.Stored:
        return Unextracted(self.path(index), self.record(index)["digest"], self.front, self.signals.stored(index))


def _preprocess(front: FrontEnd, dataset: str, sources: Sources) -> Arrays:
    signals = sources.convert(
        lambda decoded, sample: front.normalise(decoded, sample.marks),
        lambda: np.empty((0, *front.signal_shape), np.float32),
    )
    return _end_to_end(dataset, signals) | {"ids": files.encode(sample.name for sample in sources.samples)}


def _extract(front: FrontEnd, source: files.Stored) -> Arrays:
    shard = source.read()
    vectors = [extracted(front, signal) for signal in unstack(shard, "signals")]
    return _end_to_end("features", vectors) | {"ids": shard["ids"]}


def _end_to_end(name: str, samples: Sequence[Array]) -> Arrays:
    lengths = np.array([len(sample) for sample in samples], np.int64)
    return {name: np.concatenate(samples, dtype=np.float32), "lengths": lengths}
