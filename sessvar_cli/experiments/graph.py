"""From a config to its graph of artifacts. Nothing is computed here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import zip_longest
from typing import Any, TypeVar

from sessvar_cli import registry
from sessvar_cli.config.loading import resolve_system
from sessvar_cli.config.schema import FUSION, Config, Settings
from sessvar_cli.config.speech_keys import Degrade
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.selection import select
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments import dataset
from sessvar_cli.protocols.protocol import Protocol
from sessvar_cli.stages import shards
from sessvar_cli.stages.catalogue import STAGES, in_order, position
from sessvar_cli.stages.encoding import Encode
from sessvar_cli.stages.evaluating import Evaluate, EvaluateFolds, Evaluation
from sessvar_cli.stages.learning import Train
from sessvar_cli.stages.matching import Blueprint, Enroll
from sessvar_cli.stages.normalising import Calibrate, Znorm
from sessvar_cli.stages.reading import Sources
from sessvar_cli.stages.scatter import Analyze
from sessvar_cli.stages.scoring import Score
from sessvar_cli.stages.shards import PerSample, SampleSet
from sessvar_cli.stages.signals import CheapExtract, Extract, ExtractAugmented, ImportFeatures, Preprocess
from sessvar_cli.systems.base import System, declare
from sessvar_cli.systems.steps import Census
from sessvar_cli.workspace.artifact import Artifact, with_ancestors

Shared = TypeVar("Shared", bound=Artifact)


class Experiment:
    def __init__(
        self, config: Config, data: dataset.Dataset | None = None, shared: dict[str, Any] | None = None
    ) -> None:
        """Experiments that are given one `shared` dict share the objects of their common artifacts."""
        self.config = config
        self.data = data or dataset.checked(config)
        if config.fold:
            self.data = replace(self.data, protocol=_fold(self.data, config.fold))
        self._artifacts = {} if shared is None else shared
        self._raw: dict[str, Score] = {}

    @cached_property
    def folds(self) -> dict[str, "Experiment"]:
        """One experiment for each fold of the protocol; none if it has no folds, or the config chooses one."""
        folds = {}
        for number, name in enumerate(() if self.config.fold else self.data.folds, 1):
            folds[name] = Experiment(self.config.model_copy(update={"fold": number}), self.data, self._artifacts)
        return folds

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        return [self.evaluation(name) for name in dict.fromkeys(self.config.systems)]

    def artifacts(self) -> list[Artifact]:
        """All of them, in pipeline order."""
        return in_order(with_ancestors(self.evaluations))

    def stage(self, name: str) -> list[Artifact]:
        """A stage's artifacts. Asking for `train-jfa` is enough to want JFA."""
        found = [artifact for artifact in self.artifacts() if artifact.stage == name]
        if not found and (system := STAGES[name].trains) and self._protocol.train[""] and self.config.reads_samples:
            found = [one for one in in_order(with_ancestors([self.evaluation(system)])) if one.stage == name]
        return found

    def idle_keys(self, keys: Iterable[str]) -> list[str]:
        """Those of the dotted keys that are settings of systems, though of none that is in use."""
        used = {key for artifact in self.artifacts() for key in artifact.params}
        used |= {"front_end", "net.device", "augment.copies"}  # which shape the work without always being in a key
        general = Config.model_fields.keys() - Settings.model_fields.keys()
        idle = {"cohort.top"} - used | ({"norm"} if all(map(self.own_norm, self.config.systems)) else set())
        return [key for key in keys if key in idle or (key not in used and key.partition(".")[0] not in general | used)]

    def rows(self) -> list[Row]:
        return select([row for evaluation in self.evaluations for row in evaluation.rows()])

    def evaluation(self, name: str) -> Evaluation:
        if self.folds:
            members = {fold: one.single_evaluation(name) for fold, one in self.folds.items()}
            for fold, evaluation in members.items():
                for artifact in with_ancestors([evaluation]):
                    artifact.tags += [fold] if position(artifact.stage) >= position("enroll") else []
            return self._shared(EvaluateFolds(members))
        return self.single_evaluation(name)

    def single_evaluation(self, name: str) -> Evaluate:
        """On the protocol, or on the chosen fold."""
        config = self.config.model_copy(update={"norm": self.own_norm(name) or self.config.norm})
        calibrated = config.calibrate or config.kind(name) == FUSION
        sources: dict[str, Score | Znorm | Calibrate] = {
            norm: self.calibration(name, norm) if calibrated else self.scores(name, norm)
            for norm in dict.fromkeys(["none", config.norm])
        }
        return self._shared(Evaluate(name, config, sources, self.data.protocol.groups))

    def own_norm(self, name: str) -> str | None:
        """The normalisation that a system keeps whatever the config's is, also as a member of a fusion."""
        kind, config = resolve_system(self.config, name)
        if "norm" in self.config.variants.get(name, {}):
            return config.norm
        return "none" if kind != FUSION and registry.SYSTEMS[kind].reads == "trials" else None

    def calibration(self, name: str, norm: str) -> Calibrate:
        if self.config.kind(name) != FUSION:
            members = {name: self.scores(name, norm)}
        elif not (members := {one: self.scores(one, self.own_norm(one) or norm) for one in self.config.members(name)}):
            raise UserError(f"The system '{name}' has nothing to fuse. List systems in fusion.systems.")
        return self._shared(Calibrate(self.config, norm, members, self.data.protocol.groups))

    def analysis(self, name: str) -> Analyze | None:
        """Of a system that has a session subspace."""
        kind = self.config.kind(name)
        if kind == FUSION or not registry.SYSTEMS[kind].separates_sessions:
            return None
        return self._shared(Analyze(self.blueprint(name)))

    def scores(self, name: str, norm: str) -> Score | Znorm:
        if name not in self._raw:
            self._raw[name] = self._shared(Score(self._shared(Enroll(self.blueprint(name)))))
        scores: Score | Znorm = self._raw[name]
        if norm != "none":
            scores = self._shared(Znorm(self._raw[name], self.config.model_copy(update={"norm": norm})))
        for artifact in with_ancestors([scores]) if name in self.config.variants else ():
            artifact.tags.append(name)
        return scores

    def system(self, name: str) -> System:
        """As declared, without its trained models."""
        kind, config = resolve_system(self.config, name)
        config = config.model_copy(update={"norm": self.own_norm(name) or config.norm})
        if registry.SYSTEMS[kind].opens_samples():
            if not config.reads_samples:
                raise UserError(f"The system '{name}' is not among those in use. Add --system {name}.")
            modality = registry.modality(config.modality)
            modality.require()
            config = modality.settled(config, self.data.contents)
            if config.augment.copies and not modality.degrades:
                raise UserError(f"The modality {config.modality} cannot be augmented. Remove 'augment'.")
        elif config.degrade != Degrade():
            raise UserError(f"The system '{name}' opens no samples, so none can be degraded. Remove 'degrade'.")
        return declare(kind, config, lambda: self._width)

    def blueprint(self, name: str) -> Blueprint:
        system = self.system(name)
        sets = self._sample_sets(system.config.ubm.subset, system.opens_samples())
        features = [self._features(system, samples) for samples in sets] if system.has_front_end else []
        census = Census(self._protocol, system.config, system.config.augment.copies if features else 0)
        copies = self._augmented(system, shards.holding(features, self._protocol.train[""]), census.copies)
        trained: dict[str, Artifact] = {}

        @cache
        def encoded() -> Sequence[PerSample]:
            return [self._shared(Encode(system, *pair, trained)) for pair in zip_longest(sets, features)]

        for part, step in system.needs(census).items():
            if step.people is census.people and system.config.train.people:
                step.keys |= system.config.keys("seed", "train")
            sources: Sequence[PerSample] = []
            if step.reads == "features":
                sources = [*features, *copies]
            elif step.reads == "encoded":
                sources = [*encoded(), *(self._shared(Encode(system, one.samples, one, trained)) for one in copies)]
            trained[part] = self._shared(Train(system, step, trained, sources, sets))
        return Blueprint(system, self._protocol, features, [] if system.reads == "trials" else encoded(), trained)

    def _augmented(self, system: System, features: Sequence[PerSample], copies: int) -> list[PerSample]:
        """The features of each further session of those samples."""
        return [
            self._shared(ExtractAugmented(one.signals, system.front, copy, system.config.seed))
            for one in features
            if isinstance(one, Extract)
            for copy in range(copies)
        ]

    def _features(self, system: System, samples: SampleSet) -> PerSample:
        if not system.front.has_signal:
            return self._shared(ImportFeatures(self.config, samples, system.front))
        signals = self._shared(Preprocess(self.config, samples, system.front))
        extract = CheapExtract if system.front.cheap and system.front.length else Extract
        return self._shared(extract(signals, system.front))

    @cached_property
    def _protocol(self) -> Protocol:
        return self._altered(self.data.protocol)

    def _altered(self, protocol: Protocol) -> Protocol:
        """With degraded probes, where the config asks for them."""
        if self.config.degrade == Degrade():
            return protocol
        if not registry.modality(self.config.modality).degrades:
            raise UserError(f"The modality {self.config.modality} cannot be degraded. Remove the 'degrade' keys.")
        return protocol.with_probe_view("degraded")

    def _sample_sets(self, ubm_subset: str | None, opened: bool) -> list[SampleSet]:
        if ubm_subset and not self._protocol.train.get(ubm_subset):
            raise UserError(f"The protocol has no list train/{ubm_subset}.csv. Add it, or set ubm.subset=null.")
        key = ubm_subset, opened, self.config.degrade != Degrade()
        if key not in self.data.sets:
            contents = self.data.contents if opened else None
            if self.data.folds:
                sets = [shards.of_folds(map(self._altered, self.data.folds.values()), contents)]
            else:
                sets = shards.split(self._protocol, ubm_subset, contents)
            self.data.sets[key] = sets
        return self.data.sets[key]

    @cached_property
    def _width(self) -> int:
        """The number of dimensions in the first file of features that can be read."""
        for samples in self._sample_sets(None, opened=True):
            for shard in samples.shards:
                for vectors in Sources.of(self.config, samples, shard).readable():
                    return vectors.shape[1]
        raise UserError("No file holds features. Give .npy or HDF5 files of finite values, a vector a row.")

    def _shared(self, artifact: Shared) -> Shared:
        """One object for each key, whichever systems use it."""
        return self._artifacts.setdefault(artifact.name, artifact)


def _fold(data: dataset.Dataset, number: int) -> Protocol:
    if number > len(data.folds):
        raise UserError(f"fold is {number}, and the protocol has {len(data.folds) or 'no'} folds. Lower or remove it.")
    return list(data.folds.values())[number - 1]
