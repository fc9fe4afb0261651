"""The paper's GMM baseline, ISV and JFA."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.values import AutoRank, Iterations, Section
from sessvar_cli.formats import bob
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.models import training
from sessvar_cli.models.factor import FactorModel
from sessvar_cli.systems.background import ImportUbm, OnStatistics
from sessvar_cli.systems.mixture import FactorSystem
from sessvar_cli.systems.steps import Census, Given, Step, TrainingData
from sessvar_cli.systems.subspaces import TrainSubspace, sessions
from sessvar_cli.workspace import digests


class IsvOptions(Section):
    n_x: AutoRank = 40
    iterations: Iterations = 10
    passes: Iterations = 1


class JfaOptions(IsvOptions):
    n_x: AutoRank = "auto"
    n_y: AutoRank = "auto"
    learn_d: bool = True


class RelevanceMap(OnStatistics):
    @cached_property
    def scorer(self) -> FactorSystem:
        return FactorSystem(self.ubm, FactorModel.relevance_map(self.ubm.variances, self.config.relevance), passes=1)

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        return self.scorer.enroll(samples, owner)

    def prepare(self, samples: Arrays, owner: Array) -> Array:
        """An exact score's probe is the list of its samples' vectors."""
        if not self.probes_with_features:
            return self.scorer.prepare(samples, owner)
        return np.fromiter((list(samples["features"][owner == probe]) for probe in np.unique(owner)), object)

    def compare(self, models: Array, probes: Array) -> Array:
        if not self.probes_with_features:
            return self.scorer.compare(models, probes)
        shared = self.config.scoring == "exact-shared"
        return np.column_stack([self.scorer.exact(models, probe, shared) for probe in probes]).astype(np.float32)

    def enrolment_keys(self) -> Keys:
        return self.config.keys("relevance")

    def scoring_keys(self) -> Keys:
        return self.config.keys("scoring")

    @property
    def probes_with_features(self) -> bool:
        return self.config.scoring != "linear"

    def why_not_packed(self) -> str | None:
        if self.probes_with_features:
            return "Exact scoring would need the cohort's features, and cannot be packed. Set scoring=linear."
        return None


class TrainIsv(TrainSubspace):
    stage = "train-isv"

    def __init__(self, system: "Isv", census: Census) -> None:
        ranks = {f"{system.section}.{name}": rank for name, rank in self.sizes(system.options, census).items()}
        super().__init__(system.section, system, census, ranks, system.config.keys("relevance"))
        self.relevance = system.config.relevance
        self.iterations = self.options.iterations * len(self.phases())

    @staticmethod
    def sizes(options: IsvOptions, census: Census) -> dict[str, int]:
        """`auto` grows with the root of the within-person degrees of freedom, and stays below half of them."""
        freedom = census.samples - len(census.people)
        auto = max(1, min(160, freedom // 2, int(3 * freedom**0.5)))
        return {"n_x": auto if options.n_x == "auto" else options.n_x}

    def problems(self) -> Iterator[str]:
        if self.samples == len(self.people):
            yield f"{self.label} learns from several samples of a person, and each training person has one. Add more."
        yield from super().problems()

    def train(self, data: TrainingData, resume: Arrays | None, history: list[float]) -> Iterator[Arrays]:
        model = self.start(data, resume)
        models = training.train_isv(model, sessions(data), history, self.options.iterations, self.options.passes)
        return map(FactorModel.to_arrays, models)

    def start(self, data: TrainingData, resume: Arrays | None) -> FactorModel:
        if resume:
            return FactorModel.from_arrays(resume)
        n_x, n_y = (self.ranks.get(f"{self.label}.{name}", 0) for name in ("n_x", "n_y"))
        return training.initial(data.trained["ubm"]["variances"], self.relevance, n_x, n_y, self.rng())


class TrainJfa(TrainIsv):
    stage = "train-jfa"

    @staticmethod
    def sizes(options: JfaOptions, census: Census) -> dict[str, int]:  # type: ignore[override]
        """`auto` follows the number of people: as n_x nears it, U takes in the identities and a learnt D collapses."""
        n_x = TrainIsv.sizes(options, census)["n_x"]
        auto = max(1, min(40, len(census.people) // (5 if options.learn_d else 4)))
        if options.n_x == "auto" and options.learn_d:
            n_x = min(n_x, auto)
        return {"n_x": n_x, "n_y": auto if options.n_y == "auto" else options.n_y}

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        if (n_y := self.ranks["jfa.n_y"]) >= (people := len(self.people)):
            yield f"jfa.n_y is {n_y}, and a training set of {people} people supports at most {people - 1}. Lower it."

    def phases(self) -> dict[str, slice]:
        each = self.options.iterations
        names = "VUD" if self.options.learn_d else "VU"
        return {name: slice(number * each, (number + 1) * each) for number, name in enumerate(names)}

    def train(self, data: TrainingData, resume: Arrays | None, history: list[float]) -> Iterator[Arrays]:
        jfa, model = self.options, self.start(data, resume)
        models = training.train_jfa(model, sessions(data), history, jfa.iterations, jfa.passes, jfa.learn_d)
        return map(FactorModel.to_arrays, models)


class ImportIsv(Given):
    stage = "train-isv"

    def __init__(self, kind: str, path: Path, ubm: ImportUbm) -> None:
        content = path.read_bytes()
        self.factors = bob.read_factors(content, path, ubm.gmm, kind)
        super().__init__(f"imports.{kind}", kind, digests.of_bytes(content), ["ubm"])

    def read(self) -> Arrays:
        return self.factors.to_arrays()


class ImportJfa(ImportIsv):
    stage = "train-jfa"


class Isv(RelevanceMap):
    Options = IsvOptions
    section: ClassVar[str] = "isv"
    separates_sessions = True
    Training: ClassVar[type[TrainIsv]] = TrainIsv
    Import: ClassVar[type[ImportIsv]] = ImportIsv

    def needs(self, census: Census) -> dict[str, Step]:
        ubm = self.background(census)
        if isinstance(ubm, ImportUbm) and (path := getattr(self.config.imports, self.section)):
            return {"ubm": ubm, "factors": self.Import(self.section, path, ubm)}
        return {"ubm": ubm, "factors": self.Training(self, census)}

    @cached_property
    def scorer(self) -> FactorSystem:
        return FactorSystem(self.ubm, FactorModel.from_arrays(self.trained["factors"]), self.options.passes)

    def decompose(self, samples: Arrays) -> tuple[Array, Array]:
        return self.scorer.decompose(samples)

    def enrolment_keys(self) -> Keys:
        return self.config.keys(f"{self.section}.passes")


class Jfa(Isv):
    Options = JfaOptions
    section = "jfa"
    Training = TrainJfa
    Import = ImportJfa
