"""Samples in shards: how they are cut, and how any of them are read back."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.errors import UserError
from sessvar_cli.modalities.extraction import FrontEnd
from sessvar_cli.protocols.parts import Part
from sessvar_cli.protocols.protocol import Protocol, Sample
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.files import Stored

SHARD_SAMPLES = 64
SHARD_BYTES = 16 << 20  # of source files: long recordings and large photos make smaller shards
BATCH_SAMPLES = 256
Contents = Mapping[str, tuple[str, int]]  # each file's digest and size


class SampleSet:
    """Samples that are keyed and sharded together. Without `contents`, they are known by their ids alone."""

    def __init__(self, name: str, samples: Iterable[Sample], contents: Contents | None) -> None:
        self.name = name
        self.contents = contents
        self.shards = sharded(samples, contents)

    @cached_property
    def places(self) -> dict[Sample, tuple[int, int]]:
        """Each sample's shard and row."""
        return {sample: (i, row) for i, shard in enumerate(self.shards) for row, sample in enumerate(shard)}

    @cached_property
    def digests(self) -> list[str]:
        """Of each shard."""
        return [
            digests.of_value([(*identity(one), self.contents and one.marks, self.content(one)) for one in shard])
            for shard in self.shards
        ]

    def content(self, sample: Sample) -> str:
        """The digest of its file."""
        return self.contents[sample.file][0] if self.contents else ""


def sharded(samples: Iterable[Sample], contents: Contents | None) -> list[list[Sample]]:
    """In order, except that the parts of one recording stay together, so that it is decoded once."""
    runs: dict[object, list[Sample]] = defaultdict(list)
    for sample in sorted(samples, key=identity):
        runs[sample.file if isinstance(sample.marks, Part) else sample].append(sample)
    shards: list[list[Sample]] = []
    size = 0
    for run in runs.values():
        if not shards or len(shards[-1]) >= SHARD_SAMPLES or size > SHARD_BYTES:
            shards.append([])
            size = 0
        shards[-1] += run
        size += contents[run[0].file][1] if contents else 0
    return shards


def identity(sample: Sample) -> tuple[str, str, str]:
    """What tells samples apart and orders them, wherever their files lie."""
    return sample.subject, sample.id, sample.view


def split(protocol: Protocol, ubm_subset: str | None, contents: Contents | None) -> list[SampleSet]:
    """The UBM's samples, the rest of train, and all others, so that a key covers only what its stage reads."""
    train = set(protocol.train[""])
    ubm = set(protocol.train[ubm_subset or ""])
    parts: dict[str, Collection[Sample]] = {"ubm" if ubm != train else "train": ubm, "other train": train - ubm}
    trained = ubm | train
    tested = (one for one in protocol.test_samples() if one not in trained)
    parts["test"] = dict.fromkeys(tested)  # unlike a set, it stays nearly sorted
    return [SampleSet(name, samples, contents) for name, samples in parts.items() if samples]


def of_folds(folds: Iterable[Protocol], contents: Contents | None) -> SampleSet:
    """One set for all folds, so that the work on a sample is done once, whichever part it plays in each."""
    samples: set[Sample] = set()
    for fold in folds:
        samples.update(fold.training_samples(), fold.test_samples())
    return SampleSet("all", samples, contents)


class PerSample(Artifact):
    """One file for each shard of a set, made from the same shard of `source` and from the `models`."""

    def __init__(
        self,
        work: Path,
        samples: SampleSet,
        params: Mapping[str, Any],
        source: "PerSample | None" = None,
        models: Sequence[Artifact] = (),
    ) -> None:
        inputs = [source, *models] if source else models
        listed = {f"{samples.name} samples": digests.of_value(samples.digests)}
        super().__init__(work, samples.name, params, inputs, listed)
        self.samples = samples
        self.source = source
        self.models = models
        self.parts = [f"{index:05}" for index in range(len(samples.shards))]

    def lineage(self, index: int) -> str:
        source = self.source and self.source.record(index)["digest"]
        models: Sequence[str | None] = [model.stored().digest for model in self.models] or (None,)
        return digests.of_value([self.family, self.samples.digests[index], [source, *models]])


class Rows(NamedTuple):
    """Some of a shard's samples."""

    stored: Stored
    rows: list[int]
    places: list[int]  # in the selection

    def lengths(self) -> Array:
        """Each one's number of vectors."""
        return self.stored.read("lengths")["lengths"][self.rows]


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows of several shards, in groups. It names files, and so can travel to another machine."""

    sources: Sequence[Rows]
    owner: Array  # (S,): the group of each row

    @classmethod
    def of(cls, artifacts: Sequence[PerSample], groups: Sequence[Sequence[Sample]]) -> "Selection":
        found: dict[tuple[PerSample, int], Rows] = {}
        for place, sample in enumerate(sample for group in groups for sample in group):
            artifact = next(one for one in artifacts if sample in one.samples.places)
            shard, row = artifact.samples.places[sample]
            if (artifact, shard) not in found:
                found[artifact, shard] = Rows(artifact.stored(shard), [], [])
            found[artifact, shard].rows.append(row)
            found[artifact, shard].places.append(place)
        return cls(list(found.values()), np.arange(len(groups)).repeat([len(group) for group in groups]))

    def load(self, *fields: str) -> Arrays:
        """Datasets with one row for each sample, and `lengths`."""
        loaded: Arrays = {}
        for stored, rows, places in self.sources:
            for name, array in stored.rows(np.array(rows), "lengths", *fields).items():
                if name not in loaded:
                    loaded[name] = np.empty((len(self.owner), *array.shape[1:]), array.dtype)
                loaded[name][places] = array
        return loaded

    def features(self) -> Arrays:
        """`lengths`, and `features`, of which each row is an array: one sample's vectors."""
        features = np.empty(len(self.owner), object)
        for stored, rows, places in self.sources:
            for place, vectors in zip(places, vectors_of(stored, rows), strict=True):
                features[place] = vectors.copy()
        return {"features": features, "lengths": np.array([len(vectors) for vectors in features], np.int64)}


@dataclass(frozen=True)
class Unextracted(Stored):
    """Stands for a shard of features that is not on disk, and whose samples all have as many vectors."""

    front: FrontEnd
    signals: Stored

    def read(self, *names: str) -> Arrays:
        """Its `ids` and `lengths`. `vectors_of` gives the features."""
        shard = self.signals.read("ids", "lengths")
        return shard | {"lengths": np.where(shard["lengths"] > 0, self.front.length or 0, 0)}


def vectors_of(features: Stored, rows: Iterable[int]) -> Iterator[Array]:
    """The feature vectors of some of a shard's samples, one sample at a time, so that each stays in the cache."""
    if isinstance(features, Unextracted):
        signals = signals_of(features.signals.read())
        return (extracted(features.front, signals[row]) for row in rows)
    samples = unstack(features.read("features", "lengths"))
    return (samples[row] for row in rows)


def signals_of(shard: Arrays) -> list[Array]:
    """From a shard of `preprocess`. Waveforms are stored as integers, each with its step."""
    signals = unstack(shard, "signals")
    return [one * step for one, step in zip(signals, shard["steps"], strict=True)] if "steps" in shard else signals


def extracted(front: FrontEnd, signal: Array) -> Array:
    """No vectors for a sample that was not acquired."""
    if not len(signal):
        return np.empty((0, front.dimensions), np.float32)
    vectors = np.asarray(front.extract(signal), np.float32)
    if vectors.shape[1:] != (front.dimensions,) or not len(vectors):
        raise UserError(
            f"The front end '{front.name}' gives an array of shape {vectors.shape}, not vectors of {front.dimensions} "
            "values. To refuse a sample, its `normalise` must raise ValueError."
        )
    return vectors


def holding(artifacts: Sequence[PerSample], samples: Iterable[Sample]) -> list[PerSample]:
    """Those of the artifacts that hold any of the samples."""
    wanted = set(samples)
    return [one for one in artifacts if not wanted.isdisjoint(one.samples.places)]


def unstack(shard: Arrays, name: str = "features") -> list[Array]:
    """Samples vary in length, so a shard stores them end to end."""
    return np.split(shard[name], shard["lengths"].cumsum()[:-1])


def batches(sizes: Sequence[int], limit: int = BATCH_SAMPLES) -> Iterator[slice]:
    """Runs of whole groups with about equal numbers of samples: an even number of runs, to share out well."""
    ends = np.cumsum(sizes)
    if len(ends):
        count = 2 * -(-ends[-1] // (2 * limit))
        cuts = ends.searchsorted(np.arange(1, count) * ends[-1] / count, "right")
        yield from (slice(*pair) for pair in pairwise(sorted({0, *cuts.tolist(), len(ends)})))
