"""Systems that reduce a sample to one vector, and score by cosine, distance or PLDA."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy  # its modules load on first use

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.errors import UserError
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.models.backend import PLDA, Backend, unit
from sessvar_cli.models.statistics import sum_by_owner
from sessvar_cli.systems.base import System
from sessvar_cli.systems.steps import Census, Step, TrainingData

# What these do to each vector, in place of a back end.
UNTRAINED: dict[str, Callable[[Array], Array]] = {"plain": unit, "distance": np.asarray}


class EmbeddingSystem(System):
    """A subclass gives `size` and `embed`. The key backend.scoring says whether a back end is trained for it."""

    fields: tuple[str, ...] = ("embeddings",)

    @property
    def size(self) -> int:
        """Of an embedding."""
        raise NotImplementedError

    def embed(self, vectors: Array) -> Array:
        """One sample's embedding (size,), from its vectors (T, M)."""
        raise NotImplementedError

    @property
    def scoring(self) -> str:
        """`plain` cosine, Euclidean `distance`, `cosine` after the back end, or `plda`."""
        return self.config.backend.scoring

    def needs(self, census: Census) -> dict[str, Step]:
        return {} if self.scoring in UNTRAINED else {"backend": TrainBackend(self, census)}

    def encode(self, vectors: Array) -> Arrays:
        return {"embeddings": np.asarray(self.embed(vectors), np.float32)}

    def blank(self) -> Arrays:
        return {"embeddings": np.zeros(self.size, np.float32)}

    def embeddings(self, samples: Arrays) -> Array:
        """Of encoded samples, (S, size)."""
        return samples["embeddings"]

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        means, counts = self._average(samples, owner)
        return self._plda.model_terms(means, counts) if self.scoring == "plda" else self._scaled(means)

    def prepare(self, samples: Arrays, owner: Array) -> Array:
        means, _ = self._average(samples, owner)
        return self._plda.probe_terms(means) if self.scoring == "plda" else self._scaled(means)

    def compare(self, models: Array, probes: Array) -> Array:
        if self.scoring == "distance":
            return -scipy.spatial.distance.cdist(models, probes).astype(np.float32)
        return super().compare(models, probes)

    def enrolment_keys(self) -> Keys:
        return self.config.keys("backend.scoring")

    @cached_property
    def _plda(self) -> PLDA:
        return PLDA.from_arrays(self.trained["backend"])

    def _scaled(self, means: Array) -> Array:
        return means if self.scoring == "distance" else unit(means)

    def _average(self, samples: Arrays, owner: Array) -> tuple[Array, Array]:
        """Each template's mean vector, and its number of samples that were acquired."""
        compensate = UNTRAINED.get(self.scoring) or Backend.from_arrays(self.trained["backend"])
        acquired = (samples["lengths"] > 0).astype(np.float64)
        counts = sum_by_owner(acquired, owner)
        sums = sum_by_owner(compensate(self.embeddings(samples)) * acquired[:, None], owner)
        return sums / np.maximum(counts, 1)[:, None], counts


class TrainBackend(Step):
    """Centring, whitening, LDA and WCCN, and PLDA on what they give."""

    def __init__(
        self, system: EmbeddingSystem, census: Census, after: Sequence[str] = (), size: int | None = None
    ) -> None:
        keys = system.config.keys("backend.lda", "backend.wccn", "backend.shrinkage")
        super().__init__("back end", keys, census.people, after)
        self.options = system.config.backend
        self.size = size  # where it is known before there are any embeddings

    def problems(self) -> Iterator[str]:
        return self._problems(len(self.people), sum(map(len, self.people)), self.size or len(self.people))

    def fit(self, data: TrainingData) -> Arrays:
        vectors, person = data.gather(_embeddings)
        for problem in self._problems(len(np.unique(person)), *vectors.shape):
            raise UserError(problem)
        backend = Backend.fit(vectors, person, self.options.lda, self.options.wccn, self.options.shrinkage)
        return backend.to_arrays() | PLDA.fit(backend(vectors), person, self.options.shrinkage).to_arrays()

    def _problems(self, people: int, samples: int, size: int) -> Iterator[str]:
        if not 1 < people < samples:
            yield "The back end needs several training people, some with several samples. Add more."
        elif (self.options.lda or 0) > (most := min(size, people - 1)):
            yield f"backend.lda is {self.options.lda}, and this training set supports at most {most}. Lower it."


def _embeddings(system: EmbeddingSystem, samples: Arrays) -> Array:
    return system.embeddings(samples)
