"""What a network trains on: random runs of each sample's vectors, in proportion to its duration."""

from collections.abc import Iterator, Sequence

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.stages.shards import Rows, Selection, batches, vectors_of
from sessvar_cli.systems.steps import Crops

WINDOW_VECTORS = 1 << 21  # held in memory and shuffled together: six hours of speech, in 0.5 GB


class StoredCrops(Crops):
    def __init__(self, samples: Selection, frames: int) -> None:
        self._samples = samples
        self._frames = frames
        self._lengths = [shard.lengths() for shard in samples.sources]

    def __len__(self) -> int:
        return int(self._counts(np.concatenate(self._lengths)).sum())

    def epoch(self, batch: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        order = [i for i in rng.permutation(len(self._lengths)) if self._lengths[i].any()]
        sizes = [self._lengths[i].sum() for i in order]
        windows = batches(sizes, WINDOW_VECTORS) if sum(sizes) > WINDOW_VECTORS else [slice(None)]
        for window in windows:
            yield from self._shuffled([self._samples.sources[i] for i in order[window]], batch, rng)

    def _counts(self, lengths: Array) -> Array:
        """At least one crop from each sample that was acquired."""
        return np.maximum(np.round(lengths / self._frames).astype(int), lengths > 0)

    def _shuffled(self, shards: Sequence[Rows], batch: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        samples = [vectors for shard in shards for vectors in vectors_of(shard.stored, shard.rows)]
        people = self._samples.owner[np.concatenate([shard.places for shard in shards])]
        counts = self._counts(np.array([len(vectors) for vectors in samples]))
        drawn = rng.permutation(np.arange(len(samples)).repeat(counts))
        for chosen in np.array_split(drawn, max(1, len(drawn) // batch)):
            yield np.stack([self._crop(samples[i], rng) for i in chosen]), people[chosen]

    def _crop(self, vectors: Array, rng: np.random.Generator) -> Array:
        """A short sample repeats."""
        spare = len(vectors) - self._frames
        start = rng.integers(spare + 1 if spare >= 0 else len(vectors))
        return vectors.take(np.arange(start, start + self._frames), axis=0, mode="wrap")
