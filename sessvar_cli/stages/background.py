"""The stages `train-ubm` and `stats`."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.errors import UserError
from sessvar_cli.formats import bob
from sessvar_cli.models import ubm
from sessvar_cli.models.corpus import Corpus
from sessvar_cli.models.gmm import GMM
from sessvar_cli.stages.frontends import FrontEnd
from sessvar_cli.stages.pools import PerSample, unstack
from sessvar_cli.systems.factory import from_arrays, to_arrays
from sessvar_cli.workspace import digests, memo
from sessvar_cli.workspace.artifact import Artifact, Task
from sessvar_cli.workspace.building import Trained
from sessvar_cli.workspace.executors import Executor
from sessvar_cli.workspace.files import Stored

MIN_VECTORS = 10  # per component
CANDIDATES = 32  # vectors per component from which the first means are drawn


class TrainUbm(Trained):
    stage = "train-ubm"
    objective = "Log-likelihood per vector"

    def __init__(self, features: PerSample, front: FrontEnd) -> None:
        super().__init__(features.work, "ubm", front.config.keys("seed", "ubm"), [features])
        self.features, self.front, self.options = features, front, front.config.ubm
        self.steps = self.options.kmeans_iterations + self.options.iterations
        self.shape = self.options.components, front.dimensions

    def problems(self) -> Iterator[str]:
        if self.front.regions is not None:
            yield from self._shortage(len(self.features.pool.places) * len(self.front.regions))

    def phases(self) -> dict[str, slice]:
        return {"EM": slice(self.options.kmeans_iterations, None)}

    def train(self, resume: Arrays | None, history: list[float], executor: Executor) -> Iterator[Arrays]:
        lengths = np.array([self.features.record(i)["rows"] for i in range(len(self.features.parts))])
        for problem in self._shortage(lengths.sum()):
            raise UserError(problem)
        size, seed = min(lengths.sum(), self.options.vectors or lengths.sum()), self.front.config.seed
        quotas = np.diff(np.round(lengths.cumsum() * (size / lengths.sum())), prepend=0).astype(int)
        draws = [partial(_draw, self.features.stored(i), quota, [seed, i]) for i, quota in enumerate(quotas) if quota]
        loaders = [
            partial(memo.remember, self.lineage(0), i, draw, attrgetter("nbytes")) for i, draw in enumerate(draws)
        ]
        corpus = Corpus[Array](loaders, executor.map)
        if resume:
            gmm = from_arrays(GMM, resume)
        else:
            spaced = partial(_spaced, max(1, size // (CANDIDATES * self.options.components)))
            gmm = ubm.initial(
                np.concatenate(list(corpus.each(spaced))), self.options.components, np.random.default_rng(seed)
            )
        options = ubm.Options(**self.options.model_dump(exclude={"components", "vectors", "subset"}))
        return map(to_arrays, ubm.train(gmm, corpus, history, size, options))

    def _shortage(self, vectors: int) -> Iterator[str]:
        vectors, components = min(vectors, self.options.vectors or vectors), self.options.components
        if vectors < MIN_VECTORS * components:
            yield (
                f"ubm.components={components} needs at least {MIN_VECTORS * components:,} training vectors, and "
                f"there are {vectors:,}. Lower it, add training samples, or raise ubm.vectors."
            )


class ImportUbm(Artifact):
    stage = "train-ubm"

    def __init__(self, work: Path, path: Path) -> None:
        data = path.read_bytes()
        gmm = bob.read_ubm(data, path)
        if gmm is None:
            raise UserError(f"{path} holds no UBM. A subspace needs its UBM: import that too, with --ubm.")
        self.gmm, self.shape = gmm, gmm.means.shape
        content = digests.of_bytes(data)
        super().__init__(work, "imported", {"imports.ubm": content[:8]}, data={"imported UBM": content})

    def task(self, index: int) -> Task:
        return partial(to_arrays, self.gmm)


class Stats(PerSample):
    stage = "stats"

    def __init__(self, features: PerSample, ubm: TrainUbm | ImportUbm, front: FrontEnd) -> None:
        super().__init__(features.work, features.pool, {}, features, ubm)
        self.features, self.ubm, self.regions = features, ubm, front.regions
        self.dimensions = front.dimensions

    def problems(self) -> Iterator[str]:
        if self.ubm.shape[1] != self.dimensions:
            yield (
                f"The imported UBM has {self.ubm.shape[1]} dimensions, and the features have {self.dimensions}. "
                "Set features.n_dct to match, or import the features that it was trained on."
            )

    def task(self, index: int) -> Task:
        return partial(_stats, self.features.stored(index), self.ubm.stored(), self.regions)


def sample_statistics(gmm: GMM, samples: list[Array], regions: Array | None) -> Arrays:
    """The datasets of a `stats` shard. A sample that was not acquired has zeros."""
    cells = 1 if regions is None else int(regions.max()) + 1
    counts, first, by_region = (
        np.zeros((len(samples), *shape), np.float32)
        for shape in (gmm.weights.shape, gmm.means.shape, (cells, len(gmm.weights)))
    )
    for i, vectors in enumerate(samples):
        if len(vectors):
            counts[i], first[i], in_regions = gmm.statistics(vectors, regions)
            by_region[i] = counts[i] if regions is None else in_regions
    lengths = np.array([len(vectors) for vectors in samples], np.int64)
    return {"counts": counts, "first_order": first, "region_counts": by_region, "lengths": lengths}


def _stats(features: Stored, model: Stored, regions: Array | None) -> Arrays:
    gmm = memo.remember(model.digest, "ubm", lambda: from_arrays(GMM, model.read()))
    shard = features.read()
    return sample_statistics(gmm, unstack(shard), regions) | {"ids": shard["ids"]}


def _draw(features: Stored, quota: int, seed: list[int]) -> Array:
    vectors = features.read("features")["features"]
    if quota >= len(vectors):
        return vectors
    return vectors[np.sort(np.random.default_rng(seed).choice(len(vectors), quota, replace=False))]


def _spaced(stride: int, vectors: Array) -> Array:
    return vectors[::stride].copy()
