"""The systems that stand on a UBM: its training or import, and the statistics against it."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.errors import UserError
from sessvar_cli.formats import bob
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.models import ubm
from sessvar_cli.models.gmm import GMM
from sessvar_cli.protocols.protocol import by_person
from sessvar_cli.systems.base import System
from sessvar_cli.systems.mixture import STATISTICS
from sessvar_cli.systems.steps import Census, Given, Step, TrainingData
from sessvar_cli.workspace import digests

MIN_VECTORS = 10  # per component
CANDIDATES = 32  # vectors per component from which the first means are drawn


class OnStatistics(System):
    encoded_by = "stats"
    encoder = ("ubm",)
    fields: tuple[str, ...] = STATISTICS

    def needs(self, census: Census) -> dict[str, Step]:
        return {"ubm": self.background(census)}

    def background(self, census: Census) -> "TrainUbm | ImportUbm":
        imports = self.config.imports
        if path := imports.ubm or imports.isv or imports.jfa:
            return ImportUbm(path, self.front.dimensions)
        return TrainUbm(self, census)

    @cached_property
    def ubm(self) -> GMM:
        return GMM.from_arrays(self.trained["ubm"])

    def encode(self, vectors: Array) -> Arrays:
        return _datasets(*self.ubm.statistics(vectors, self.front.regions))

    def blank(self) -> Arrays:
        regions = 1 if self.front.regions is None else int(self.front.regions.max()) + 1
        counts = np.zeros_like(self.ubm.weights)
        return _datasets(counts, np.zeros_like(self.ubm.means), np.tile(counts, (regions, 1)))

    def encoding_keys(self) -> Keys:
        """Systems that take the statistics as they are share them."""
        return {} if type(self).encode is OnStatistics.encode else self.plug_in_keys


class TrainUbm(Step):
    stage = "train-ubm"
    reads = "features"
    shared = True
    objective = "Log-likelihood per vector"

    def __init__(self, system: System, census: Census) -> None:
        self.options = system.config.ubm
        self.seed = system.config.seed
        self.length = system.front.length
        self.shape = self.options.components, system.front.dimensions
        self.iterations = self.options.kmeans_iterations + self.options.iterations
        people = by_person(census.protocol.train[self.options.subset or ""])
        super().__init__("ubm", system.config.keys("seed", "ubm"), people)

    def problems(self) -> Iterator[str]:
        if self.length:
            yield from self._shortage(sum(map(len, self.people)) * self.length)

    def phases(self) -> dict[str, slice]:
        return {"EM": slice(self.options.kmeans_iterations, None)}

    def train(self, data: TrainingData, resume: Arrays | None, history: list[float]) -> Iterator[Arrays]:
        corpus, size = data.vectors(self.options.vectors, self.seed)
        for problem in self._shortage(size):
            raise UserError(problem)
        if resume:
            gmm = GMM.from_arrays(resume)
        else:
            stride = max(1, size // (CANDIDATES * self.options.components))
            candidates = np.concatenate(list(corpus.each(partial(_spaced, stride))))
            gmm = ubm.initial(candidates, self.options.components, np.random.default_rng(self.seed))
        options = ubm.Options(**self.options.model_dump(exclude={"components", "vectors", "subset"}))
        return map(GMM.to_arrays, ubm.train(gmm, corpus, history, size, options))

    def _shortage(self, vectors: int) -> Iterator[str]:
        vectors = min(vectors, self.options.vectors or vectors)
        components = self.options.components
        if vectors < MIN_VECTORS * components:
            yield (
                f"ubm.components={components} needs at least {MIN_VECTORS * components:,} training vectors, and "
                f"there are {vectors:,}. Lower it, add training samples, or raise ubm.vectors."
            )


class ImportUbm(Given):
    stage = "train-ubm"

    def __init__(self, path: Path, dimensions: int) -> None:
        content = path.read_bytes()
        gmm = bob.read_ubm(content, path)
        if gmm is None:
            raise UserError(f"{path} holds no UBM. A subspace needs its UBM: import that too, with --ubm.")
        if gmm.means.shape[1] != dimensions:
            raise UserError(
                f"The imported UBM has {gmm.means.shape[1]} dimensions, and the features have {dimensions}. "
                "Set features.n_dct to match, or import the features that it was trained on."
            )
        self.gmm = gmm
        self.shape = gmm.means.shape
        super().__init__("imports.ubm", "UBM", digests.of_bytes(content))

    def read(self) -> Arrays:
        return self.gmm.to_arrays()


def _datasets(counts: Array, first: Array, region_counts: Array) -> Arrays:
    named = {"counts": counts, "first_order": first, "region_counts": region_counts}
    return {name: array.astype(np.float32) for name, array in named.items()}


def _spaced(stride: int, vectors: Array) -> Array:
    return vectors[::stride].copy()
