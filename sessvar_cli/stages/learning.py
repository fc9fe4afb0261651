"""The stages that train: one artifact for each step that a system needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.models.corpus import Batch, Corpus
from sessvar_cli.stages.cropping import StoredCrops
from sessvar_cli.stages.loader import StoredModels, SystemLoader
from sessvar_cli.stages.reading import Sources
from sessvar_cli.stages.shards import PerSample, Rows, SampleSet, Selection, batches, holding, identity, vectors_of
from sessvar_cli.systems.base import System, stacked
from sessvar_cli.systems.steps import Step, TrainingData
from sessvar_cli.workspace import digests, memo
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.building import Trained
from sessvar_cli.workspace.executors import Executor, available_cores


class Train(Trained):
    def __init__(
        self,
        system: System,
        step: Step,
        trained: Mapping[str, Artifact],
        sources: Sequence[PerSample],
        sets: Sequence[SampleSet],
    ) -> None:
        """`sources` hold the features, or the encoded samples, that the step reads."""
        self.stage = step.stage
        self.version = step.version
        self.steps = step.iterations
        self.objective = step.objective
        self.system = system
        self.step = step
        self.sets = sets
        self.samples = [sample for person in step.people for sample in person]
        self.earlier = {name: trained[name] for name in step.after}
        self.sources = holding(sources, self.samples)
        params = step.keys if step.shared else step.keys | system.plug_in_keys
        if any(sample.view for sample in self.samples):
            params = params | system.config.keys("augment")
        inputs = [*self.earlier.values(), *self.sources]
        super().__init__(system.config.work, step.label, params, inputs, step.contents | self._listed())

    def problems(self) -> Iterator[str]:
        wanted = self.step.keys.get("train.people")
        if self.step.reads and not self.samples:
            yield (
                f"The system '{self.system.name}' has a model to train, and the protocol has no training set. "
                "Add train/for_background_model.csv, or choose a system that needs none."
            )
        elif wanted and wanted > len(self.step.people):
            yield f"train.people is {wanted}, and the training set has {len(self.step.people)}. Lower it."
        else:
            yield from self.step.problems()
        if not self.ready:
            self.step.require()

    def phases(self) -> dict[str, slice]:
        return self.step.phases()

    def train(self, resume: Arrays | None, history: list[float], executor: Executor) -> Iterator[Arrays]:
        return self.step.train(_StoredData(self, executor), resume, history)

    def finish(self, state: Arrays) -> Arrays:
        return self.step.finish(state)

    def _listed(self) -> dict[str, str]:
        """A digest of the samples, unless the key of an input stands for just these."""
        if self.step.reads == "samples":
            listed = [(*identity(sample), self.set_of(sample).content(sample)) for sample in self.samples]
            return {"training list": digests.of_value(listed)}
        whole = len(self.samples) == sum(len(source.samples.places) for source in self.sources)
        if not self.step.reads or (self.step.shared and whole):
            return {}
        return {"training list": digests.of_value([identity(sample) for sample in self.samples])}

    def set_of(self, sample: Any) -> SampleSet:
        return next(one for one in self.sets if sample in one.places)


class _StoredData(TrainingData):
    def __init__(self, artifact: Train, executor: Executor) -> None:
        self._artifact = artifact
        self._people = artifact.step.people
        self._map = executor.map
        self._load = SystemLoader.of(artifact.system, artifact.earlier, artifact)
        self.trained = StoredModels(self._load.files)
        self.workers = min(executor.workers, available_cores())

    def corpus(
        self, make: Callable[[System, Arrays, Array], Batch], size: Callable[[Batch], int] | None = None
    ) -> Corpus[Batch]:
        loaders = [
            _Encoded(self._load, Selection.of(self._artifact.sources, self._people[rows]), self._from_features, make)
            for rows in batches([len(person) for person in self._people])
        ]
        return Corpus(self._kept(loaders, size) if size else loaders, self._map)

    def gather(self, rows: Callable[[Any, Arrays], Array]) -> tuple[Array, Array]:
        corpus = self.corpus(partial(_with_lengths, rows))
        values, lengths = map(np.concatenate, zip(*corpus.each(tuple), strict=True))
        person = np.arange(len(self._people)).repeat([len(person) for person in self._people])
        return values[lengths > 0], np.unique(person[lengths > 0], return_inverse=True)[1]

    def vectors(self, limit: int | None, seed: int) -> tuple[Corpus[Array], int]:
        shards = self._everyone.sources
        counts = np.array([shard.lengths().sum() for shard in shards])
        size = int(min(counts.sum(), limit or counts.sum()))
        quotas = np.diff(np.round(counts.cumsum() * (size / max(1, counts.sum()))), prepend=0).astype(int)
        draws = [partial(_draw, shards[i], quota, [seed, i]) for i, quota in enumerate(quotas) if quota]
        return Corpus(self._kept(draws, attrgetter("nbytes")), self._map), size

    def crops(self, frames: int) -> StoredCrops:
        return StoredCrops(self._everyone, frames)

    def decoded(self) -> Iterator[Any]:
        artifact = self._artifact
        for sample in artifact.samples:
            yield from Sources.of(artifact.system.config, artifact.set_of(sample), [sample]).readable()

    @property
    def _from_features(self) -> bool:
        return self._artifact.step.reads == "features"

    @property
    def _everyone(self) -> Selection:
        return Selection.of(self._artifact.sources, self._people)

    def _kept(self, loaders: Sequence[Callable[[], Batch]], size: Callable[[Batch], int]) -> list[Callable[[], Batch]]:
        return [partial(memo.remember, self._load.scope, i, load, size) for i, load in enumerate(loaders)]


@dataclass(frozen=True, eq=False)
class _Encoded:
    """Loads one batch of a corpus."""

    load: SystemLoader
    selection: Selection
    from_features: bool
    make: Callable[[System, Arrays, Array], Any]

    def __call__(self) -> Any:
        system = self.load()
        if self.from_features:
            samples = stacked(map(system.measured, self.selection.features()["features"]))
        else:
            samples = self.selection.load(*system.fields)
        return self.make(system, samples, self.selection.owner)


def _with_lengths(
    rows: Callable[[System, Arrays], Array], system: System, samples: Arrays, _: Array
) -> tuple[Array, Array]:
    return rows(system, samples), samples["lengths"]


def _draw(wanted: Rows, quota: int, seed: list[int]) -> Array:
    """Random vectors from some of a shard's samples, in their order."""
    lengths = wanted.lengths()
    ends = lengths.cumsum()
    chosen = np.sort(np.random.default_rng(seed).choice(ends[-1], min(quota, ends[-1]), replace=False))
    picks = np.split(chosen, chosen.searchsorted(ends[:-1]))
    drawn = [sample for sample, own in enumerate(picks) if len(own)]
    samples = vectors_of(wanted.stored, [wanted.rows[sample] for sample in drawn])
    firsts = ends - lengths
    return np.concatenate([vectors[picks[i] - firsts[i]] for i, vectors in zip(drawn, samples, strict=True)])
