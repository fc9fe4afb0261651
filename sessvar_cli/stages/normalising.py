"""The stages `znorm` and `calibrate`, and reading trial scores from them or from `score`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import UserError
from sessvar_cli.protocols import checks
from sessvar_cli.protocols.protocol import Group
from sessvar_cli.scoring import calibration
from sessvar_cli.scoring.normalisation import USES_Z_PROBES, Normaliser
from sessvar_cli.stages.scoring import Score
from sessvar_cli.workspace import files
from sessvar_cli.workspace.artifact import Artifact, Task
from sessvar_cli.workspace.files import Stored

Loader = Callable[[], Array]  # of a group's scores, in the order of its trials


@dataclass(frozen=True, eq=False)
class RawScores:
    """One group's score files."""

    group: Group
    probes: Sequence[tuple[slice, Stored]]
    z_probes: Sequence[tuple[slice, Stored]]
    precision: type[np.floating]

    @classmethod
    def of(cls, score: Score, name: str) -> "RawScores":
        probes, z_probes = (score.files(name, role) for role in score.roles)
        return cls(score.protocol.groups[name], probes, z_probes, score.blueprint.system.precision)

    def normaliser(self, method: str, top: float) -> Normaliser:
        if method != "zt":
            return Normaliser(method, top, np.empty((0, 2)))
        t_people = np.array([model.subject for model in self.group.t_models])
        z_people = np.array([probe.subject for probe in self.group.z_probes])
        return Normaliser.fit(method, top, self._against_z_probes("cohort_scores"), t_people[:, None] == z_people)

    def trials(self, method: str = "none", top: float = 1.0) -> Array:
        group = self.group
        normaliser = self.normaliser(method, top)
        spread = np.ones((len(group.models), 2))
        if method in USES_Z_PROBES:
            spread = normaliser.spread(self._against_z_probes("scores"))
        scores = np.empty(group.span(slice(0, len(group.probes))).stop, self.precision)
        for probes, stored in self.probes:
            part = stored.read("scores", "model_rows", "cohort_scores")
            span = group.span(probes)
            raw, model, probe = part["scores"], part["model_rows"], None
            if group.pairs is not None:
                model, probe = group.pairs[0, span], group.pairs[1, span] - probes.start
                raw = raw if raw.ndim == 1 else raw[part["model_rows"].searchsorted(model), probe]
            normalised = normaliser.apply(raw, spread[model], part["cohort_scores"], probe)
            if (np.isnan(normalised) != np.isnan(raw)).any():
                raise UserError(
                    "Too few of the cohort's samples are readable to normalise with. Repair them, or set norm=none."
                )
            scores[span] = normalised.T.ravel()
        return scores

    def _against_z_probes(self, dataset: str) -> Array:
        return np.concatenate([stored.read(dataset)[dataset] for _, stored in self.z_probes], axis=1)


class Znorm(Artifact):
    stage = "znorm"

    def __init__(self, score: Score, config: Config) -> None:
        self.score = score
        self.config = config
        self.groups = score.protocol.groups
        adaptive = config.norm == "as"
        self.version = 2 if adaptive else 1
        params = config.keys("norm", "cohort.top") if adaptive else config.keys("norm")
        super().__init__(score.work, score.label, params, [score])
        self.parts = list(self.groups)

    def problems(self) -> Iterator[str]:
        for name, group in self.groups.items():
            yield from checks.cohorts(name, group, self.config.norm)

    def task(self, index: int) -> Task:
        raw = RawScores.of(self.score, self.parts[index])
        return partial(_normalise, raw, self.config.norm, self.config.cohort.top)


class Calibrate(Artifact):
    """Calibrates one system's scores, or fuses those of several."""

    stage = "calibrate"
    version = 3

    def __init__(
        self, config: Config, norm: str, members: Mapping[str, Score | Znorm], groups: Mapping[str, Group]
    ) -> None:
        self.members = members
        self.groups = groups
        self.fuses = len(members) > 1
        params = {"fusion.systems": list(members)} if self.fuses else {"calibrate": True}
        label = f"{'fusion' if self.fuses else next(iter(members.values())).label}, {norm}"
        super().__init__(config.work, label, params, list(members.values()))
        if self.fuses:
            self.settings = _of_members({name: member.settings for name, member in members.items()}) | self.params

    def task(self, index: int) -> Task:
        loaders = {name: [loader(member, name) for member in self.members.values()] for name in self.groups}
        return partial(_calibrate, self.groups, loaders)


def loader(artifact: Score | Znorm | Calibrate, group: str) -> Loader:
    if isinstance(artifact, Score):
        return RawScores.of(artifact, group).trials
    if isinstance(artifact, Znorm):
        return partial(_dataset, artifact.stored(artifact.parts.index(group)), "scores")
    return partial(_dataset, artifact.stored(), group)


def _dataset(stored: Stored, name: str) -> Array:
    return stored.read(name)[name].ravel()


def _normalise(raw: RawScores, method: str, top: float) -> Arrays:
    group = raw.group
    scores = raw.trials(method, top)
    ids = {f"{role[:-1]}_ids": files.encode(one.id for one in group.templates(role)) for role in ("models", "probes")}
    if group.pairs is None:
        return ids | {"scores": scores.reshape(len(group.probes), len(group.models))}
    return ids | {"scores": scores, "pairs": group.pairs}


def _calibrate(groups: Mapping[str, Group], loaders: Mapping[str, Sequence[Loader]]) -> Arrays:
    scores = {name: np.column_stack([load() for load in members]) for name, members in loaders.items()}
    dev = groups["dev"].scored(scores["dev"][:, 0])
    dev.require_both_classes("dev")
    fitted = calibration.fit(scores["dev"], dev.genuine)
    arrays = fitted.to_arrays() | {name: fitted(values) for name, values in scores.items()}
    if len(fitted.weights) > 1:
        people = dev.model_person[dev.model], dev.probe_person[dev.probe]
        arrays["dev_cross_validated"] = calibration.cross_validate(scores["dev"], *people)
    return arrays


def _of_members(members: Mapping[str, Mapping[str, object]]) -> dict[str, object]:
    """The members' settings; a key on which they differ is given for each, as `name: key`."""
    settings: dict[str, object] = {}
    for name, own in members.items():
        for key, value in own.items():
            agreed = all(other.get(key, value) == value for other in members.values())
            settings[key if agreed else f"{name}: {key}"] = value
    return settings
