"""The stages `train-isv`, `train-jfa` and `train-ivector`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.formats import bob
from sessvar_cli.models import training
from sessvar_cli.models.corpus import Corpus
from sessvar_cli.models.factor import FactorModel
from sessvar_cli.models.statistics import Sessions
from sessvar_cli.models.subspace import Subspace
from sessvar_cli.protocols.protocol import Sample, by_person
from sessvar_cli.stages.background import ImportUbm, TrainUbm
from sessvar_cli.stages.pools import PerSample, Selection, batches, holding
from sessvar_cli.systems.factory import from_arrays, to_arrays
from sessvar_cli.systems.mixture import STATISTICS, statistics
from sessvar_cli.workspace import digests, memo
from sessvar_cli.workspace.artifact import Artifact, Task
from sessvar_cli.workspace.building import Trained
from sessvar_cli.workspace.executors import Executor

MAX_VALUES = 1 << 28  # in a subspace's accumulator: 2 GB


class TrainingSet:
    """The people who train the models after the UBM. The subsets that train.people chooses are nested."""

    def __init__(self, samples: Sequence[Sample], config: Config) -> None:
        people = by_person(samples)
        self.wanted, self.available = config.train.people, len(people)
        chosen = np.random.default_rng(config.seed).permutation(len(people))[: self.wanted]
        self.people = [people[i] for i in sorted(chosen)]
        self.samples = [sample for person in self.people for sample in person]
        self.data = {"training list": digests.of_value([sample[:3] for sample in self.samples])}

    def selections(self, artifacts: Sequence[PerSample]) -> list[Selection]:
        return [Selection.of(artifacts, self.people[batch]) for batch in batches([len(one) for one in self.people])]

    def problems(self) -> Iterator[str]:
        if self.wanted and self.wanted > self.available:
            yield f"train.people is {self.wanted}, and the training set has {self.available}. Lower it."


class TrainSubspace(Trained):
    """What the three stages share: batches of whole people's statistics."""

    objective = "Gain per vector (nats)"

    def __init__(
        self,
        label: str,
        config: Config,
        ranks: Mapping[str, int],
        stats: Sequence[PerSample],
        ubm: TrainUbm | ImportUbm,
        training_set: TrainingSet,
        *keys: str,
    ) -> None:
        self.config, self.ranks, self.ubm, self.set = config, ranks, ubm, training_set
        self.stats = holding(stats, training_set.samples)
        params: dict[str, Any] = config.keys("seed", "train", label, *keys) | dict(ranks)
        super().__init__(config.work, label, params, [ubm, *self.stats], training_set.data)

    def problems(self) -> Iterator[str]:
        yield from self.set.problems()
        people, samples, (components, dimensions) = len(self.set.people), len(self.set.samples), self.ubm.shape
        if samples == people and self.label != "ivector":
            yield f"{self.label} learns from several samples of a person, and each training person has one. Add more."
        for key, rank in self.ranks.items():
            most, reason = (people - 1, f"{people} people") if key.endswith("n_y") else (samples, f"{samples} samples")
            if rank > most:
                yield f"{key} is {rank}, and a training set of {reason} supports at most {most}. Lower it."
            if components * rank * (dimensions + rank // 2) > MAX_VALUES:
                yield f"{key}={rank} with {components} components is past the limit on model size. Lower either."

    def corpus(self, executor: Executor) -> Corpus[Sessions]:
        loaders = [partial(_sessions, selection) for selection in self.set.selections(self.stats)]
        return Corpus(
            [partial(memo.remember, self.lineage(0), i, load, _bytes) for i, load in enumerate(loaders)], executor.map
        )

    def variances(self) -> Array:
        return self.ubm.stored().read("variances")["variances"]

    def factors(self, resume: Arrays | None, n_x: int, n_y: int = 0) -> FactorModel:
        if resume:
            return from_arrays(FactorModel, resume)
        rng = np.random.default_rng(self.config.seed)
        return training.initial(self.variances(), self.config.relevance, n_x, n_y, rng)


class TrainIsv(TrainSubspace):
    stage = "train-isv"

    def __init__(
        self, config: Config, stats: Sequence[PerSample], ubm: TrainUbm | ImportUbm, people: TrainingSet
    ) -> None:
        self.n_x, self.steps = _session_rank(config.isv.n_x, people), config.isv.iterations
        super().__init__("isv", config, {"isv.n_x": self.n_x}, stats, ubm, people, "relevance")

    def train(self, resume: Arrays | None, history: list[float], executor: Executor) -> Iterator[Arrays]:
        model, isv = self.factors(resume, self.n_x), self.config.isv
        return map(to_arrays, training.train_isv(model, self.corpus(executor), history, isv.iterations, isv.passes))


class TrainJfa(TrainSubspace):
    stage = "train-jfa"

    def __init__(
        self, config: Config, stats: Sequence[PerSample], ubm: TrainUbm | ImportUbm, people: TrainingSet
    ) -> None:
        jfa = config.jfa
        self.n_x, self.steps = _session_rank(jfa.n_x, people), jfa.iterations * (2 + jfa.learn_d)
        self.n_y = max(1, min(40, len(people.people) // 4)) if jfa.n_y == "auto" else jfa.n_y
        super().__init__("jfa", config, {"jfa.n_x": self.n_x, "jfa.n_y": self.n_y}, stats, ubm, people, "relevance")

    def train(self, resume: Arrays | None, history: list[float], executor: Executor) -> Iterator[Arrays]:
        model, jfa = self.factors(resume, self.n_x, self.n_y), self.config.jfa
        corpus = self.corpus(executor)
        return map(to_arrays, training.train_jfa(model, corpus, history, jfa.iterations, jfa.passes, jfa.learn_d))

    def phases(self) -> dict[str, slice]:
        each = self.config.jfa.iterations
        return {
            name: slice(start, start + each) for name, start in zip("VUD", range(0, self.steps, each), strict=False)
        }


class TrainIvector(TrainSubspace):
    stage = "train-ivector"

    def __init__(
        self, config: Config, stats: Sequence[PerSample], ubm: TrainUbm | ImportUbm, people: TrainingSet
    ) -> None:
        wanted, self.steps = config.ivector.dimensions, config.ivector.iterations
        self.rank = max(1, min(200, len(people.samples) // 2)) if wanted == "auto" else wanted
        super().__init__("ivector", config, {"ivector.dimensions": self.rank}, stats, ubm, people)

    def train(self, resume: Arrays | None, history: list[float], executor: Executor) -> Iterator[Arrays]:
        rng = np.random.default_rng(self.config.seed)
        subspace = from_arrays(Subspace, resume) if resume else Subspace.random(self.variances(), self.rank, rng)
        return map(to_arrays, training.train_total_variability(subspace, self.corpus(executor), history, self.steps))


class ImportIsv(Artifact):
    stage = "train-isv"

    def __init__(self, path: Path, ubm: ImportUbm) -> None:
        data, kind = path.read_bytes(), self.stage.removeprefix("train-")
        self.factors, content = bob.read_factors(data, path, ubm.gmm, kind), digests.of_bytes(data)
        super().__init__(ubm.work, "imported", {f"imports.{kind}": content[:8]}, [ubm], {f"imported {kind}": content})

    def task(self, index: int) -> Task:
        return partial(to_arrays, self.factors)


class ImportJfa(ImportIsv):
    stage = "train-jfa"


def _session_rank(wanted: int | str, people: TrainingSet) -> int:
    """`auto` grows with the root of the within-person degrees of freedom, and stays below half of them."""
    freedom = len(people.samples) - len(people.people)
    return wanted if isinstance(wanted, int) else max(1, min(160, freedom // 2, int(3 * freedom**0.5)))


def _sessions(selection: Selection) -> Sessions:
    return Sessions(statistics(selection.load(*STATISTICS)), selection.owner)


def _bytes(sessions: Sessions) -> int:
    """With room for the sums of each person, which it keeps once they are asked for."""
    return sessions.stats.first[0].nbytes * (len(sessions.owner) + int(sessions.owner[-1]) + 1)
