"""The system `scores`: another tool's score files, joined to the protocol's trials by id."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.values import Section
from sessvar_cli.errors import Changed, UserError
from sessvar_cli.formats import scorefiles
from sessvar_cli.formats.scorefiles import ScoreFile
from sessvar_cli.formats.trial_lists import Side
from sessvar_cli.protocols.protocol import ROLES, Group, Protocol, Template
from sessvar_cli.protocols.spellings import Spellings
from sessvar_cli.scoring.normalisation import USES_T_MODELS, USES_Z_PROBES
from sessvar_cli.systems.base import System
from sessvar_cli.systems.steps import Census, Given, Step, protocol_digest
from sessvar_cli.workspace import digests, files

log = logging.getLogger(__name__)
NORMS_BY_ROLES = {  # those that need every model of one role scored against every probe of another
    ("models", "z_probes"): USES_Z_PROBES,
    ("t_models", "probes"): USES_T_MODELS,
    ("t_models", "z_probes"): {"zt"},
}


class ScoreFiles(Section):
    dev: Path | None = None
    eval: Path | None = None
    distances: bool = False


class GivenScores(System):
    """A model or a probe is just its number, and a score is looked up by the pair of numbers."""

    Options = ScoreFiles
    reads = "trials"
    fields = ()
    precision = np.float64  # probabilities near 1 would tie in float32

    def needs(self, census: Census) -> dict[str, Step]:
        return {"table": ImportScores(self.options, self.config.norm, self.config.work, census.protocol)}

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        return np.array([[self._numbers[name]] for name in samples["templates"].tolist()], np.int64)

    prepare = enroll

    def compare(self, models: Array, probes: Array) -> Array:
        table = self.trained["table"]
        wanted = models * len(table["templates"]) + probes.T
        rows = table["pairs"].searchsorted(wanted).clip(max=len(table["pairs"]) - 1)
        return np.where(table["pairs"][rows] == wanted, table["scores"][rows], np.nan)

    @cached_property
    def _numbers(self) -> dict[bytes, int]:
        return {name: number for number, name in enumerate(self.trained["table"]["templates"].tolist())}


class ImportScores(Given):
    def __init__(self, options: ScoreFiles, norm: str, work: Path, protocol: Protocol) -> None:
        self.paths = {group: path for group in ("dev", "eval") if (path := getattr(options, group))}
        if self.paths.keys() != protocol.groups.keys():
            wanted = ", ".join(f"{group}: FILE" for group in protocol.groups)
            raise UserError(
                f"The system 'scores' needs one file for each group of the protocol: 'scores: {{{wanted}}}'."
            )
        self.distances = options.distances
        self.norm = norm
        self.work = work
        self.protocol = protocol
        self.digest = self._digest()
        super().__init__("scores", "scores", self.digest)
        self.keys |= {"scores.distances": options.distances, "norm": norm}
        self.contents["protocol"] = protocol_digest(protocol)

    def read(self) -> Arrays:
        names: list[str] = []
        firsts = {}
        for name, group in self.protocol.groups.items():
            for role in ROLES:
                firsts[name, role] = len(names)
                names += [f"{name}/{role}/{template.id}" for template in group.templates(role)]
        pairs, scores = [], []
        for name, group in self.protocol.groups.items():
            file = scorefiles.load(self.paths[name], self.distances)
            used = np.zeros(len(file), bool)
            for (of_models, of_probes), model, probe in self._trials(group):
                rows = self._rows(file, group.templates(of_models), group.templates(of_probes), model, probe)
                used[rows] = True
                pairs.append(
                    (firsts[name, of_models] + model.astype(np.int64)) * len(names) + firsts[name, of_probes] + probe
                )
                scores.append(file.score[rows].astype(np.float64))
                if (of_models, of_probes) == ("models", "probes"):
                    self._check_labels(file, rows, group)
            if unused := np.count_nonzero(~used):
                log.warning(f"{file.path}: {unused:,} of its scores are of no trial of {name}, and are left out.")
        if self._digest() != self.digest:
            raise Changed("A score file")
        pair, score = np.concatenate(pairs), np.concatenate(scores)
        order = pair.argsort()
        return {"templates": files.encode(names), "pairs": pair[order], "scores": score[order]}

    def _trials(self, group: Group) -> Iterator[tuple[tuple[str, str], Array, Array]]:
        """The protocol's, and those of the cohort that the normalisation needs."""
        yield ("models", "probes"), *group.trials()
        for roles, norms in NORMS_BY_ROLES.items():
            if self.norm in norms:
                model, probe = np.indices([len(group.templates(role)) for role in roles], np.int32)
                yield roles, model.ravel(), probe.ravel()

    def _rows(
        self, file: ScoreFile, models: Sequence[Template], probes: Sequence[Template], model: Array, probe: Array
    ) -> Array:
        sides = Side(model, _as_spelt(models, file.models)), Side(probe, _as_spelt(probes, file.probes))
        rows = file.find(*sides)
        if missing := np.count_nonzero(rows < 0):
            first = rows.argmin()
            cohort = "" if self.norm == "none" else f" With norm {self.norm}, that includes the cohort's."
            raise UserError(
                f"{file.path} has no score for {missing:,} of {len(rows):,} trials, such as "
                f"'{models[model[first]].id} {probes[probe[first]].id}'; its own first trial is {file.describe(0)}. "
                f"Score every trial under the protocol's ids, with nan for a failure to acquire.{cohort}"
            )
        return rows

    def _check_labels(self, file: ScoreFile, rows: Array, group: Group) -> None:
        genuine = group.scored(file.score[rows]).genuine
        if file.genuine is not None and (differ := file.genuine[rows] != genuine).any():
            trial = file.describe(rows[differ.argmax()])
            raise UserError(f"{file.path} and the protocol disagree on whether {trial} is genuine. Correct one.")
        cure = "Remove 'distances'." if self.distances else "If they are distances, add 'distances: true' to 'scores'."
        scorefiles.check_direction(file.path, file.score[rows], genuine, cure)

    def _digest(self) -> str:
        found = digests.of_sources([str(path) for path in self.paths.values()], self.work)
        return digests.of_value({group: found[str(path)][0] for group, path in self.paths.items()})


def _as_spelt(templates: Sequence[Template], side: Side) -> list[str]:
    """The file's name for each template: its id, or else its one sample, or its person if they have no other."""
    spellings = Spellings(side.names)
    templates_of = Counter(template.subject for template in templates)
    names = []
    for template in templates:
        candidates = [template.id] if side.ids else []
        candidates += [template.samples[0].id] if side.ids and len(template.samples) == 1 else []
        candidates += [template.subject] if templates_of[template.subject] == 1 else []
        try:
            number = spellings.find(*candidates)
        except ValueError as error:
            raise UserError(f"In a score file, {error}. Use the protocol's ids.") from error
        names.append("" if number is None else side.names[number])
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UserError(f"In a score file, '{twice[0]}' could be several templates. Use the protocol's ids.")
    return names
