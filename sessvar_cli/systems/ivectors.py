"""i-vectors, scored by cosine or by PLDA."""

from collections.abc import Iterator
from functools import cached_property

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.values import AutoRank, Iterations, Section
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.models import training
from sessvar_cli.models.subspace import Subspace
from sessvar_cli.systems.background import OnStatistics
from sessvar_cli.systems.embedding import EmbeddingSystem, TrainBackend
from sessvar_cli.systems.mixture import statistics
from sessvar_cli.systems.steps import Census, Step, TrainingData
from sessvar_cli.systems.subspaces import TrainSubspace, sessions


class IvectorOptions(Section):
    dimensions: AutoRank = "auto"
    iterations: Iterations = 10


class Ivectors(OnStatistics, EmbeddingSystem):
    Options = IvectorOptions
    section = "ivector"
    scoring = "cosine"

    def needs(self, census: Census) -> dict[str, Step]:
        extractor = TrainTotalVariability(self, census)
        backend = IvectorBackend(self, census, ["subspace"], extractor.rank)
        return {"ubm": self.background(census), "subspace": extractor, "backend": backend}

    def embeddings(self, samples: Arrays) -> Array:
        return self._subspace.posterior(statistics(samples)).mean

    def enrolment_keys(self) -> Keys:
        return {}

    @cached_property
    def _subspace(self) -> Subspace:
        return Subspace.from_arrays(self.trained["subspace"])


class IvectorsWithPlda(Ivectors):
    scoring = "plda"


class TrainTotalVariability(TrainSubspace):
    stage = "train-ivector"

    def __init__(self, system: Ivectors, census: Census) -> None:
        wanted = system.options.dimensions
        self.rank = max(1, min(200, census.samples // 2)) if wanted == "auto" else wanted
        self.iterations = system.options.iterations
        super().__init__("ivector", system, census, {"ivector.dimensions": self.rank}, {})

    def train(self, data: TrainingData, resume: Arrays | None, history: list[float]) -> Iterator[Arrays]:
        variances = data.trained["ubm"]["variances"]
        subspace = Subspace.from_arrays(resume) if resume else Subspace.random(variances, self.rank, self.rng())
        subspaces = training.train_total_variability(subspace, sessions(data), history, self.iterations)
        return map(Subspace.to_arrays, subspaces)


class IvectorBackend(TrainBackend):
    stage = "train-ivector"
