"""Training the back end of embeddings: the second artifact of `train-ivector` and of `train-net`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.models.backend import PLDA, Backend
from sessvar_cli.models.subspace import Subspace
from sessvar_cli.stages.pools import Selection
from sessvar_cli.stages.subspaces import TrainingSet, TrainIvector
from sessvar_cli.systems.embedding import ivectors
from sessvar_cli.systems.factory import from_arrays, to_arrays
from sessvar_cli.systems.mixture import STATISTICS
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.building import Trained
from sessvar_cli.workspace.executors import Executor


class TrainBackend(Trained):
    steps = 1

    def __init__(self, config: Config, inputs: list[Artifact], people: TrainingSet, dimensions: int) -> None:
        super().__init__(config.work, "back end", config.keys("backend"), inputs, people.data)
        self.options, self.set, self.dimensions = config.backend, people, dimensions

    def embedder(self) -> tuple[Callable[[Selection], tuple[Array, Array]], list[Selection]]:
        """What gives a batch's embeddings and its samples' lengths, and the batches."""
        raise NotImplementedError

    def problems(self) -> Iterator[str]:
        most = min(self.dimensions, len(self.set.people) - 1)
        if not 1 < len(self.set.people) < len(self.set.samples):
            yield "The back end needs several training people, some with several samples. Add more."
        elif (self.options.lda or 0) > most:
            yield f"backend.lda is {self.options.lda}, and this training set supports at most {most}. Lower it."

    def train(self, resume: Arrays | None, history: list[float], executor: Executor) -> Iterator[Arrays]:
        vectors, lengths = map(np.concatenate, zip(*executor.map(*self.embedder()), strict=True))
        person = np.unique(np.array([s.subject for s in self.set.samples])[lengths > 0], return_inverse=True)[1]
        vectors, options = vectors[lengths > 0], self.options
        backend = Backend.fit(vectors, person, options.lda, options.wccn, options.shrinkage)
        plda = PLDA.fit(backend(vectors), person, options.shrinkage)
        history[:] = [float(plda.between.mean())]
        yield to_arrays(backend) | to_arrays(plda)


class IvectorBackend(TrainBackend):
    stage = "train-ivector"

    def __init__(self, config: Config, extractor: TrainIvector) -> None:
        super().__init__(config, [extractor, *extractor.stats], extractor.set, extractor.rank)
        self.extractor = extractor

    def embedder(self) -> tuple[Callable[[Selection], tuple[Array, Array]], list[Selection]]:
        subspace = from_arrays(Subspace, self.extractor.stored().read())
        return partial(_ivectors, subspace), self.set.selections(self.extractor.stats)


def _ivectors(subspace: Subspace, selection: Selection) -> tuple[Array, Array]:
    samples = selection.load(*STATISTICS)
    return ivectors(subspace, samples), samples["lengths"]
