"""Handing results to other tools."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.config.schema import FUSION
from sessvar_cli.errors import UserError, some
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.formats import ark, bob, score_writing, vectors
from sessvar_cli.formats.scorefiles import ScoreFile
from sessvar_cli.formats.trial_lists import Side
from sessvar_cli.models.gmm import GMM
from sessvar_cli.protocols.protocol import Template
from sessvar_cli.reporting import records
from sessvar_cli.reporting.records import Writer
from sessvar_cli.stages.encoding import embeddings_of
from sessvar_cli.stages.evaluating import Evaluate
from sessvar_cli.stages.matching import Blueprint
from sessvar_cli.stages.runner import Runner
from sessvar_cli.systems.embedding import EmbeddingSystem
from sessvar_cli.workspace.artifact import Artifact

log = logging.getLogger(__name__)

SCORE_FILES = {  # by --format: the form of each file, and its name for a group
    "bob": {"bob": "scores-{}.csv"},
    "4col": {"4col": "scores-{}.4col"},
    "5col": {"5col": "scores-{}.5col"},
    "kaldi": {"kaldi": "scores-{}.kaldi", "key": "trials-{}.kaldi"},
}


class Export:
    """The files to write, and the artifacts that they are made from. Each fold gets a folder."""

    def __init__(self, experiment: Experiment, forms: Sequence[str], folder: Path) -> None:
        self.folder = folder
        self.needs: list[Artifact] = []
        self.writers: dict[Path, Writer] = {}
        for name, fold in (experiment.folds or {"": experiment}).items():
            for form in forms:
                if form in SCORE_FILES:
                    self._add_scores(fold, folder / name, form)
                elif form == "ubm":
                    self._add_ubms(fold, folder / name)
                else:
                    self._add_embeddings(fold, folder / name, form)

    def write(self, runner: Runner) -> list[Path]:
        records.refuse_to_destroy(self.writers)  # before the computing, which may take hours
        runner.read(list(dict.fromkeys(self.needs)), partial(records.publish, self.writers))
        if left := self._left_over():
            log.warning(f"{self.folder} also holds files of an earlier export, which were not replaced: {some(left)}.")
        return list(self.writers)

    def _left_over(self) -> list[str]:
        """An export is two folders deep at most: the fold's and the system's."""
        found = [record for depth in range(3) for record in self.folder.glob("*/" * depth + records.RECORD)]
        written = [path for record in sorted(found) for path in records.written_in(record.parent)]
        return [str(path.relative_to(self.folder)) for path in written if path not in self.writers]

    def _add_scores(self, experiment: Experiment, folder: Path, form: str) -> None:
        """A folder SYSTEM-NORM for each row of the results table."""
        for evaluation in experiment.evaluations:
            assert isinstance(evaluation, Evaluate)  # of one fold
            self.needs.append(evaluation)
            if experiment.config.kind(evaluation.label) == FUSION and (experiment.config.fold or 1) == 1:
                log.info(
                    f"{evaluation.label}: its weights were fitted on dev, so its exported dev scores are optimistic."
                )
            for norm in evaluation.sources:
                for group in evaluation.groups:
                    for layout, name in SCORE_FILES[form].items():
                        path = folder / f"{evaluation.label}-{norm}" / name.format(group)
                        self.writers[path] = _Scores(evaluation, norm, group, layout).write

    def _add_ubms(self, experiment: Experiment, folder: Path) -> None:
        """ubm.hdf5; where systems have UBMs of their own, one file for each key."""
        ubms = experiment.stage("train-ubm")
        if not ubms:
            raise UserError("None of these systems has a UBM. Choose one that has with --system.")
        self.needs += ubms
        for ubm in ubms:
            name = "ubm.hdf5" if len(ubms) == 1 else f"ubm-{ubm.folder.name}.hdf5"
            self.writers[folder / name] = partial(_write_ubm, ubm, experiment.config.ubm.variance_floor)

    def _add_embeddings(self, experiment: Experiment, folder: Path, form: str) -> None:
        systems = experiment.config.in_use()
        embedders = [name for name in systems if isinstance(experiment.system(name), EmbeddingSystem)]
        if not embedders:
            raise UserError("None of these systems has embeddings. Choose one with --system, such as ivector.")
        if others := [name for name in systems if name not in embedders]:
            log.info(f"These systems have no embeddings: {', '.join(others)}.")
        for name in embedders:
            blueprint = experiment.blueprint(name)
            self.needs += [*blueprint.trained.values(), *blueprint.encoded]
            self.writers |= _Embeddings(blueprint, folder, name).writers(form)


@dataclass(frozen=True)
class _Scores:
    evaluation: Evaluate
    norm: str
    group: str
    form: str

    def write(self, path: Path) -> None:
        group = self.evaluation.groups[self.group]
        trials = self.evaluation.trials(self.norm, self.group)
        models = _side(group.models, trials.model)
        probes = _side(group.probes, trials.probe)
        score_writing.write(path, ScoreFile(path, models, probes, trials.genuine, trials.score), self.form)


@dataclass(frozen=True)
class _Embeddings:
    blueprint: Blueprint
    folder: Path
    system: str

    def writers(self, form: str) -> dict[Path, Writer]:
        if form == "embeddings":
            return {self._path("npz"): lambda path: vectors.write(path, *self._table())}
        return {self._path("ark"): self._write_archive, self._path("scp"): self._write_index}

    def _write_archive(self, path: Path) -> None:
        ids, values = self._table()
        ark.write(path, score_writing.words(ids), values)

    def _write_index(self, path: Path) -> None:
        ids, values = self._table()
        ark.write_index(path, self._path("ark").absolute(), score_writing.words(ids), values)

    def _path(self, suffix: str) -> Path:
        return self.folder / f"embeddings-{self.system}.{suffix}"

    def _table(self) -> tuple[list[str], Array]:
        """Sorted by id, as Kaldi wants. A sample that is used both as it is and altered has two names."""
        found = embeddings_of(self.blueprint)
        views = Counter(sample.id for sample in found)
        named = {sample.name if views[sample.id] > 1 else sample.id: vector for sample, vector in found.items()}
        ids = sorted(named)
        return ids, np.array([named[id] for id in ids])


def _side(templates: Sequence[Template], index: Array) -> Side:
    columns = sorted({column for one in templates for column in one.extra})
    extra = {column: [one.extra.get(column, "") for one in templates] for column in columns}
    return Side(index, [one.id for one in templates], [one.subject for one in templates], extra)


def _write_ubm(ubm: Artifact, variance_floor: float, path: Path) -> None:
    bob.write_ubm(path, GMM.from_arrays(ubm.stored().read()), variance_floor)
