"""From a config to its graph of artifacts. Nothing is computed here."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from sessvar_cli.config.loading import resolve_system
from sessvar_cli.config.schema import NETWORKS, Config, Degrade
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.summary import Row, select
from sessvar_cli.experiments import dataset
from sessvar_cli.formats import bob
from sessvar_cli.protocols.protocol import Protocol
from sessvar_cli.stages import frontends, pools
from sessvar_cli.stages.backends import IvectorBackend
from sessvar_cli.stages.background import ImportUbm, Stats, TrainUbm
from sessvar_cli.stages.catalogue import STAGES, in_order
from sessvar_cli.stages.evaluating import Evaluate
from sessvar_cli.stages.frontends import FrontEnd, Imported
from sessvar_cli.stages.matching import Blueprint, Enroll, Score
from sessvar_cli.stages.networks import Embed, NetBackend, TrainNet
from sessvar_cli.stages.normalising import Calibrate, Znorm
from sessvar_cli.stages.scatter import Analyze
from sessvar_cli.stages.signals import Extract, ImportFeatures, Preprocess
from sessvar_cli.stages.subspaces import ImportIsv, ImportJfa, TrainingSet, TrainIsv, TrainIvector, TrainJfa
from sessvar_cli.systems.factory import Recipe
from sessvar_cli.workspace.artifact import Artifact, with_ancestors

Shared = TypeVar("Shared", bound=Artifact)


def front_end(config: Config, protocol: Protocol, kind: str = "gmm") -> FrontEnd:
    def imported_width() -> int:
        for sample in protocol.train[""]:
            with suppress(ValueError):  # the stage names the files that cannot be read
                return bob.read_features(Path(sample.file).read_bytes()).shape[1]
        raise UserError("No training file holds features. Give .npy or HDF5 files of finite values, a vector a row.")

    if config.degrade != Degrade() and config.modality != "speech":
        raise UserError("Only speech can be degraded. Remove the 'degrade' keys.")
    return frontends.of(config, kind, imported_width)


class Experiment:
    def __init__(
        self, config: Config, data: dataset.Dataset | None = None, shared: dict[str, Any] | None = None
    ) -> None:
        """Experiments that are given one `shared` dict share the objects of their common artifacts."""
        self.config, self.data = config, data or dataset.checked(config)
        self._artifacts = {} if shared is None else shared
        self._raw: dict[str, Score] = {}
        self._views: dict[str | None, tuple[Protocol, list[pools.Pool]]] = {}

    @cached_property
    def evaluations(self) -> list[Evaluate]:
        return [self.evaluation(name) for name in dict.fromkeys(self.config.systems)]

    def artifacts(self) -> list[Artifact]:
        """All of them, in pipeline order."""
        return in_order(with_ancestors(self.evaluations))

    def stage(self, name: str) -> list[Artifact]:
        """A stage's artifacts. Asking for `train-jfa` is enough to want JFA."""
        found = [artifact for artifact in self.artifacts() if artifact.stage == name]
        if not found and (system := STAGES[name].trains):
            found = [one for one in in_order(with_ancestors([self.evaluation(system)])) if one.stage == name]
        return found

    def rows(self) -> list[Row]:
        return select([row for evaluation in self.evaluations for row in evaluation.rows()])

    def evaluation(self, name: str) -> Evaluate:
        config, groups = self.config, self.data.protocol.groups
        sources: dict[str, Score | Znorm | Calibrate] = {}
        for norm in dict.fromkeys(["none", config.norm]):
            calibrated = config.calibrate or name == "fusion"
            sources[norm] = self.calibration(name, norm) if calibrated else self.scores(name, norm)
        return self._shared(Evaluate(name, config, sources, groups))

    def calibration(self, name: str, norm: str) -> Calibrate:
        names = self.config.fusion.systems if name == "fusion" else [name]
        if not names:
            raise UserError("The system 'fusion' has nothing to fuse. List systems in fusion.systems.")
        members = {member: self.scores(member, norm) for member in names}
        return self._shared(Calibrate(self.config, norm, members, self.data.protocol.groups))

    def analysis(self, name: str) -> Analyze:
        return self._shared(Analyze(self.blueprint(name)))

    def blueprint(self, name: str) -> Blueprint:
        kind, config = resolve_system(self.config, name)
        front, (protocol, sets) = front_end(config, self.data.protocol, kind), self._view(config)
        features = [self._features(pool, front) for pool in sets]
        people = TrainingSet(protocol.train[""], config)
        trained: dict[str, Artifact]
        if kind in NETWORKS:
            network = self._shared(TrainNet(kind, front, features, people))
            trained = {"network": network, "backend": self._shared(NetBackend(network))}
            embeddings = [self._shared(Embed(one, network)) for one in features]
            recipe = Recipe(kind, plda=config.net.scoring == "plda")
            return Blueprint(recipe, config, front, protocol, config.keys("net.scoring"), features, embeddings, trained)
        ubm = self._ubm(config, front, features[0])
        stats = [self._shared(Stats(one, ubm, front)) for one in features]
        trained = {"ubm": ubm}
        recipe, params = Recipe(kind, config.relevance, plda=kind == "plda"), {}
        if kind == "gmm":
            params = config.keys("relevance")
        elif kind in ("isv", "jfa"):
            params = config.keys(f"{kind}.passes")
            recipe = recipe._replace(passes=getattr(config, kind).passes)
            trained["factors"] = self._factors(kind, config, stats, ubm, people)
        elif kind in ("ivector", "plda"):
            extractor = self._shared(TrainIvector(config, stats, ubm, people))
            trained |= {"subspace": extractor, "backend": self._shared(IvectorBackend(config, extractor))}
        return Blueprint(recipe, config, front, protocol, params, features, stats, trained)

    def scores(self, name: str, norm: str) -> Score | Znorm:
        if name not in self._raw:
            self._raw[name] = self._shared(Score(self._shared(Enroll(self.blueprint(name)))))
        scores = self._raw[name] if norm == "none" else self._shared(Znorm(self._raw[name], self.config))
        for artifact in with_ancestors([scores]) if name in self.config.variants else ():
            artifact.tags.append(name)
        return scores

    def _view(self, config: Config) -> tuple[Protocol, list[pools.Pool]]:
        """The protocol with the config's altered samples, and its pools, the UBM's first."""
        protocol, subset = self.data.protocol, config.ubm.subset
        if subset not in self._views:
            if subset and not protocol.train.get(subset):
                raise UserError(f"The protocol has no list train/{subset}.csv. Add it, or set ubm.subset=null.")
            if config.degrade != Degrade():
                protocol = protocol.with_probe_view("degraded")
            self._views[subset] = protocol, pools.split(protocol, subset, self.data.contents)
        return self._views[subset]

    def _features(self, pool: pools.Pool, front: FrontEnd) -> pools.PerSample:
        if isinstance(front, Imported):
            return self._shared(ImportFeatures(self.config.work, pool, front))
        return self._shared(Extract(self._shared(Preprocess(self.config.work, pool, front)), front))

    def _ubm(self, config: Config, front: FrontEnd, features: pools.PerSample) -> TrainUbm | ImportUbm:
        if path := config.imports.ubm or config.imports.isv or config.imports.jfa:
            return self._shared(ImportUbm(config.work, path))
        return self._shared(TrainUbm(features, front))

    def _factors(
        self, kind: str, config: Config, stats: Sequence[Stats], ubm: TrainUbm | ImportUbm, people: TrainingSet
    ) -> Artifact:
        if isinstance(ubm, ImportUbm) and (path := getattr(config.imports, kind)):
            return self._shared((ImportIsv if kind == "isv" else ImportJfa)(path, ubm))
        return self._shared((TrainIsv if kind == "isv" else TrainJfa)(config, stats, ubm, people))

    def _shared(self, artifact: Shared) -> Shared:
        """One object for each key, whichever systems use it."""
        return self._artifacts.setdefault(artifact.name, artifact)
