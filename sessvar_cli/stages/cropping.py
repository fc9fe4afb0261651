"""What a network trains on: random runs of each sample's vectors, in proportion to its duration."""

from collections.abc import Iterator, Sequence

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.stages.shards import Rows, Selection, batches, vectors_of
from sessvar_cli.systems.steps import Crops

WINDOW_VECTORS = 1 << 21  # held in memory and shuffled together: six hours of speech, in 0.5 GB
ALLOWANCE = 5  # times the median person's speech, beyond which nobody gets more crops


class StoredCrops(Crops):
    def __init__(self, samples: Selection, frames: int) -> None:
        self._samples = samples
        self._frames = frames
        self._lengths = [shard.lengths() for shard in samples.sources]
        lengths = np.empty(len(samples.owner), np.int64)
        lengths[np.concatenate([shard.places for shard in samples.sources])] = np.concatenate(self._lengths)
        self._counts = _counts(lengths / frames, samples.owner)

    def __len__(self) -> int:
        return int(self._counts.sum())

    def epoch(self, batch: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        order = [i for i in rng.permutation(len(self._lengths)) if self._lengths[i].any()]
        sizes = [self._lengths[i].sum() for i in order]
        windows = batches(sizes, WINDOW_VECTORS) if sum(sizes) > WINDOW_VECTORS else [slice(None)]
        for window in windows:
            yield from self._shuffled([self._samples.sources[i] for i in order[window]], batch, rng)

    def _shuffled(self, shards: Sequence[Rows], batch: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        samples = [vectors for shard in shards for vectors in vectors_of(shard.stored, shard.rows)]
        places = np.concatenate([shard.places for shard in shards])
        people = self._samples.owner[places]
        drawn = rng.permutation(np.arange(len(samples)).repeat(self._counts[places]))
        for chosen in np.array_split(drawn, max(1, len(drawn) // batch)):
            yield np.stack([self._crop(samples[i], rng) for i in chosen]), people[chosen]

    def _crop(self, vectors: Array, rng: np.random.Generator) -> Array:
        """A short sample repeats."""
        spare = len(vectors) - self._frames
        start = rng.integers(spare + 1 if spare >= 0 else len(vectors))
        return vectors.take(np.arange(start, start + self._frames), axis=0, mode="wrap")


def _counts(fitting: Array, person: Array) -> Array:
    """Each sample's crops, from the number that would fit in it. One that was acquired gets at least one."""
    totals = np.bincount(person, fitting)
    limit = ALLOWANCE * np.median(totals[totals > 0])
    share = limit / np.maximum(totals, limit)
    return np.maximum(np.round(fitting * share[person]).astype(int), fitting > 0)
