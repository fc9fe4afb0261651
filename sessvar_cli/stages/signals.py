"""The stages `preprocess` and `extract`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sessvar_cli import registry
from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.frontend import sixteen_bits
from sessvar_cli.modalities.extraction import FrontEnd, plug_in_keys
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.reading import Sources, reading_keys
from sessvar_cli.stages.shards import PerSample, SampleSet, Unextracted, extracted, signals_of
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
        self.plainer = front.plainer and Preprocess(config, samples, front.plainer)
        self.late = bool(self.plainer)

    def refresh(self) -> None:
        super().refresh()
        if self.plainer:
            self.plainer.refresh()

    def task(self, index: int) -> Task:
        if self.plainer and self.plainer.ready:
            return partial(_refine, self.front, self.plainer.stored(index))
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


class ExtractAugmented(PerSample):
    """The features of one further session of each sample. Its signal is made from the stored one, and is not kept."""

    stage = "extract"

    def __init__(self, signals: Preprocess, front: FrontEnd, copy: int, seed: int) -> None:
        name = f"{signals.samples.name}, copy {copy + 1}"
        samples = SampleSet(name, (one.copy(copy) for one in signals.samples.places), signals.samples.contents)
        super().__init__(signals.work, samples, front.extract_keys() | {"seed": seed}, signals)
        self.signals = signals
        self.front = front
        self.copy = copy
        self.seed = seed

    def task(self, index: int) -> Task:
        samples = self.samples.shards[index]
        return partial(_extract_augmented, self.front, self.signals.stored(index), samples, self.copy, self.seed)


def _preprocess(front: FrontEnd, dataset: str, sources: Sources) -> Arrays:
    signals = sources.convert(
        lambda decoded, sample: front.normalise(decoded, sample.marks),
        lambda: np.empty((0, *front.signal_shape), np.float32),
    )
    ids = {"ids": files.encode(sample.name for sample in sources.samples)}
    if not front.sixteen_bit:
        return _end_to_end(dataset, signals) | ids
    integers, steps = zip(*map(sixteen_bits.packed, signals), strict=True)
    return _end_to_end(dataset, integers, np.int16) | {"steps": np.array(steps)} | ids


def _refine(front: FrontEnd, plainer: files.Stored) -> Arrays:
    shard = plainer.read()
    signals = [front.refined(signal) if len(signal) else signal for signal in signals_of(shard)]
    return _end_to_end("signals", signals) | {"ids": shard["ids"]}


def _extract(front: FrontEnd, source: files.Stored) -> Arrays:
    shard = source.read()
    vectors = [extracted(front, signal) for signal in signals_of(shard)]
    return _end_to_end("features", vectors) | {"ids": shard["ids"]}


def _extract_augmented(
    front: FrontEnd, source: files.Stored, samples: Sequence[Sample], copy: int, seed: int
) -> Arrays:
    vectors = []
    for sample, signal in zip(samples, signals_of(source.read()), strict=True):
        rng = np.random.default_rng([seed, *sample.name.encode()])
        vectors.append(extracted(front, front.augmented(signal, copy, rng) if len(signal) else signal))
    return _end_to_end("features", vectors) | {"ids": files.encode(sample.name for sample in samples)}


def _end_to_end(name: str, samples: Sequence[Array], dtype: type = np.float32) -> Arrays:
    lengths = np.array([len(sample) for sample in samples], np.int64)
    return {name: np.concatenate(samples, dtype=dtype), "lengths": lengths}
