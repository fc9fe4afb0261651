"""Systems that reduce a sample to one vector, and score by cosine or PLDA."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.models.backend import PLDA, Backend, unit
from sessvar_cli.models.statistics import pool
from sessvar_cli.models.subspace import Subspace
from sessvar_cli.systems.base import System
from sessvar_cli.systems.mixture import statistics


def ivectors(subspace: Subspace, samples: Arrays) -> Array:
    return subspace.posterior(statistics(samples)).mean


@dataclass(frozen=True, eq=False)
class EmbeddingSystem(System):
    fields: tuple[str, ...]
    embed: Callable[[Arrays], Array]
    backend: Backend
    plda: PLDA | None

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        means, counts = self._average(samples, owner)
        return self.plda.model_terms(means, counts) if self.plda else unit(means)

    def prepare(self, samples: Arrays, owner: Array) -> Array:
        means, _ = self._average(samples, owner)
        return self.plda.probe_terms(means) if self.plda else unit(means)

    def _average(self, samples: Arrays, owner: Array) -> tuple[Array, Array]:
        acquired = (samples["lengths"] > 0).astype(np.float64)
        counts = pool(acquired, owner)
        sums = pool(self.backend(self.embed(samples)) * acquired[:, None], owner)
        return sums / np.maximum(counts, 1)[:, None], counts
