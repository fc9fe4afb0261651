"""What the training of ISV, JFA and i-vectors shares: batches of whole people's statistics."""

from collections.abc import Iterator, Mapping

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.models.corpus import Corpus
from sessvar_cli.models.statistics import Sessions
from sessvar_cli.systems.background import OnStatistics
from sessvar_cli.systems.base import System
from sessvar_cli.systems.mixture import statistics
from sessvar_cli.systems.steps import Census, Step, TrainingData

MAX_VALUES = 1 << 28  # in a subspace's accumulator: 2 GB


class TrainSubspace(Step):
    objective = "Gain per vector (nats)"

    def __init__(self, label: str, system: OnStatistics, census: Census, ranks: Mapping[str, int], keys: Keys) -> None:
        super().__init__(label, system.config.keys("seed", "train", label) | keys | dict(ranks), census.people, ["ubm"])
        self.options = system.options
        self.seed = system.config.seed
        self.ranks = ranks
        self.samples = census.samples
        self.shape = system.background(census).shape

    def problems(self) -> Iterator[str]:
        components, dimensions = self.shape
        for key, rank in self.ranks.items():
            if rank > self.samples:
                yield f"{key} is {rank}, and the training samples support at most {self.samples}. Lower it."
            if components * rank * (dimensions + rank // 2) > MAX_VALUES:
                yield f"{key}={rank} with {components} components is past the limit on model size. Lower either."

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


def sessions(data: TrainingData) -> Corpus[Sessions]:
    return data.corpus(_sessions, _bytes)


def _sessions(_: System, samples: Arrays, owner: Array) -> Sessions:
    return Sessions(statistics(samples), owner)


def _bytes(batch: Sessions) -> int:
    """With room for the sums of each person, which it keeps once they are asked for."""
    return batch.stats.first[0].nbytes * (len(batch.owner) + int(batch.owner[-1]) + 1)
