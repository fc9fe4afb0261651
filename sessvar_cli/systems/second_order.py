"""The system `covariance`: each sample's mean and full covariances, scored by cosine after WCCN."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.values import Section
from sessvar_cli.errors import UserError
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.models import covariances
from sessvar_cli.models.covariances import Compensation, Scatter
from sessvar_cli.systems.base import System
from sessvar_cli.systems.embedding import EmbeddingSystem
from sessvar_cli.systems.steps import Census, Step, TrainingData

MIN_DIMENSIONS = 3
MAX_DIMENSIONS = 64  # the model grows with their fourth power


class CovarianceOptions(Section):
    shrinkage: Annotated[float, Field(ge=0.001, le=1)] = 0.6


class Covariances(EmbeddingSystem):
    Options = CovarianceOptions
    fields = ("means", "moments")
    scoring = "plain"

    def needs(self, census: Census) -> dict[str, Step]:
        return {"compensation": TrainCompensation(self, census)}

    def encode(self, vectors: Array) -> Arrays:
        mean = vectors.mean(0, dtype=np.float64)
        return {"means": mean.astype(np.float32), "moments": covariances.moments(vectors - mean).astype(np.float32)}

    def blank(self) -> Arrays:
        return self.encode(np.zeros((1, self.front.dimensions)))

    def embeddings(self, samples: Arrays) -> Array:
        model = self.trained["compensation"]
        descriptors = covariances.describe(samples["means"], samples["moments"], model["whitening"])
        return Compensation.from_arrays(model)(descriptors)

    def encoding_keys(self) -> Keys:
        return {"embedding": "covariance"}

    def enrolment_keys(self) -> Keys:
        return {}


class TrainCompensation(Step):
    def __init__(self, system: Covariances, census: Census) -> None:
        super().__init__("covariance", system.config.keys("covariance"), census.people)
        self.shrinkage = system.options.shrinkage
        self.dimensions = system.front.dimensions

    def problems(self) -> Iterator[str]:
        if not MIN_DIMENSIONS <= self.dimensions <= MAX_DIMENSIONS:
            yield (
                f"The system 'covariance' takes vectors of {MIN_DIMENSIONS} to {MAX_DIMENSIONS} dimensions, and these "
                f"have {self.dimensions}. Change the front end, as with audio.deltas=false."
            )

    def fit(self, data: TrainingData) -> Arrays:
        corpus = data.corpus(_acquired)
        pooled = corpus.total(_pooled)
        if pooled.samples < 2:
            raise UserError("The system 'covariance' needs several training samples that can be used. Add more.")
        whitening = covariances.whitening(pooled.moments)
        scatter = corpus.total(partial(_scatter, whitening))
        return Compensation.fit(scatter, self.shrinkage).to_arrays() | {"whitening": whitening}


class _Batch(NamedTuple):
    means: Array
    moments: Array
    person: Array


class _Pooled(NamedTuple):
    samples: float
    moments: Array


def _acquired(_: System, samples: Arrays, owner: Array) -> _Batch:
    acquired = samples["lengths"] > 0
    return _Batch(samples["means"][acquired], samples["moments"][acquired], owner[acquired])


def _pooled(batch: _Batch) -> _Pooled:
    return _Pooled(len(batch.person), batch.moments.sum(0, dtype=np.float64))


def _scatter(whitening: Array, batch: _Batch) -> Scatter:
    return Scatter.of(covariances.describe(batch.means, batch.moments, whitening), batch.person)
