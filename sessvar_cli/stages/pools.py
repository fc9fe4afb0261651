"""Samples in shards: how they are cut, and how any of them are read back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.protocols.protocol import Protocol, Sample
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.files import Stored

SHARD_SAMPLES = 64
SHARD_BYTES = 16 << 20  # of source files: long recordings and large photos make smaller shards
BATCH_SAMPLES = 256


class Pool:
    """Samples that are keyed and sharded together."""

    def __init__(self, name: str, samples: Iterable[Sample], contents: Mapping[str, tuple[str, int]]) -> None:
        self.name, self.contents = name, contents
        self.shards: list[list[Sample]] = []
        size = 0
        for sample in sorted(samples, key=lambda sample: sample[:3]):
            if not self.shards or len(self.shards[-1]) == SHARD_SAMPLES or size > SHARD_BYTES:
                self.shards.append([])
                size = 0
            self.shards[-1].append(sample)
            size += contents[sample.file][1]
        self.places = {sample: (i, row) for i, shard in enumerate(self.shards) for row, sample in enumerate(shard)}
        self.digests = [
            digests.of_value([(*s[:3], s.marks, contents[s.file][0]) for s in shard]) for shard in self.shards
        ]


def split(protocol: Protocol, ubm_subset: str | None, contents: Mapping[str, tuple[str, int]]) -> list[Pool]:
    """The UBM's samples, the rest of train, and all others, so that a key covers only what its stage reads."""
    ubm, train = set(protocol.train[ubm_subset or ""]), set(protocol.train[""])
    parts = {"ubm" if ubm != train else "train": ubm, "other train": train - ubm}
    parts["test"] = set(protocol.test_samples()) - ubm - train
    return [Pool(name, samples, contents) for name, samples in parts.items() if samples]


class PerSample(Artifact):
    """One file for each shard of a pool, made from the same shard of `source` and from `model`."""

    def __init__(
        self,
        work: Path,
        pool: Pool,
        params: Mapping[str, Any],
        source: "PerSample | None" = None,
        model: Artifact | None = None,
    ) -> None:
        inputs = [one for one in (source, model) if one]
        super().__init__(work, pool.name, params, inputs, {f"{pool.name} samples": digests.of_value(pool.digests)})
        self.pool, self.source, self.model = pool, source, model
        self.parts = [f"{index:05}" for index in range(len(pool.shards))]

    def lineage(self, index: int) -> str:
        made_from = [self.source and self.source.stored(index).digest, self.model and self.model.stored().digest]
        return digests.of_value([self.family, self.pool.digests[index], made_from])


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows of several shards, in groups. It names files, and so can travel to another machine."""

    sources: Sequence[tuple[Stored, list[int], list[int]]]  # a file, rows in it, and their places here
    owner: Array  # (S,): the group of each row

    @classmethod
    def of(cls, artifacts: Sequence[PerSample], groups: Sequence[Sequence[Sample]]) -> "Selection":
        found: dict[tuple[PerSample, int], tuple[list[int], list[int]]] = {}
        for place, sample in enumerate(sample for group in groups for sample in group):
            artifact = next(one for one in artifacts if sample in one.pool.places)
            shard, row = artifact.pool.places[sample]
            rows, places = found.setdefault((artifact, shard), ([], []))
            rows.append(row)
            places.append(place)
        sources = [(artifact.stored(shard), *wanted) for (artifact, shard), wanted in found.items()]
        return cls(sources, np.arange(len(groups)).repeat([len(group) for group in groups]))

    def load(self, *fields: str) -> Arrays:
        """Datasets that have one row for each sample, and `lengths`."""
        loaded: Arrays = {}
        for stored, rows, places in self.sources:
            for name, array in stored.read("lengths", *fields).items():
                if name not in loaded:
                    loaded[name] = np.empty((len(self.owner), *array.shape[1:]), array.dtype)
                for row, place in zip(rows, places, strict=True):
                    loaded[name][place] = array[row]
        return loaded

    def vectors(self) -> list[Array]:
        """Each sample's feature vectors."""
        loaded: dict[int, Array] = {}
        for stored, rows, places in self.sources:
            samples = unstack(stored.read("features", "lengths"))
            loaded |= {place: samples[row].copy() for row, place in zip(rows, places, strict=True)}
        return [loaded[place] for place in range(len(loaded))]


def holding(artifacts: Sequence[PerSample], samples: Iterable[Sample]) -> list[PerSample]:
    """Those of the artifacts that hold any of the samples."""
    wanted = set(samples)
    return [one for one in artifacts if not wanted.isdisjoint(one.pool.places)]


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
