"""Handing results to other tools."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import xxhash

from sessvar_cli.errors import UserError
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.formats import bob
from sessvar_cli.models.gmm import GMM
from sessvar_cli.reporting.score_writing import ScoreWriter, Writer
from sessvar_cli.stages.runner import Runner
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.publish import publishing, refuse_to_overwrite

RECORD = ".sessvar-exports"  # in each folder: the digests of the files that were exported there


class Export:
    """The files to write, and the artifacts that they are made from."""

    def __init__(self, experiment: Experiment, forms: Sequence[str], folder: Path) -> None:
        self.needs: list[Artifact] = []
        self.writers: dict[Path, Writer] = {}
        for form in forms:
            if form == "ubm":
                self._add_ubms(experiment, folder)
            else:
                self._add_scores(experiment, folder, form)

    def write(self, runner: Runner) -> list[Path]:
        self._refuse_to_destroy()  # before hours of computing, and again after them
        runner.read(self.needs, self._publish)
        return list(self.writers)

    def _add_scores(self, experiment: Experiment, folder: Path, form: str) -> None:
        """A folder SYSTEM-NORM for each row of the results table."""
        for evaluation in experiment.evaluations:
            self.needs.append(evaluation)
            for norm in evaluation.sources:
                for name, group in evaluation.groups.items():
                    files = ScoreWriter(name, group, partial(evaluation.trials, norm, name)).files(form)
                    self.writers |= {folder / f"{evaluation.label}-{norm}" / file: files[file] for file in files}

    def _add_ubms(self, experiment: Experiment, folder: Path) -> None:
        """ubm.hdf5; where systems have UBMs of their own, one file for each key."""
        ubms = experiment.stage("train-ubm")
        if not ubms:
            raise UserError("None of these systems has a UBM. Choose one that has with --system.")
        self.needs += ubms
        for ubm in ubms:
            name = "ubm.hdf5" if len(ubms) == 1 else f"ubm-{ubm.folder.name}.hdf5"
            self.writers[folder / name] = partial(_write_ubm, ubm, experiment.config.ubm.variance_floor)

    def _refuse_to_destroy(self) -> None:
        for path in self.writers:
            refuse_to_overwrite(path, _was_exported)

    def _publish(self) -> None:
        """No file appears until all are written, so an interrupted export leaves the one before it whole."""
        with ExitStack() as pending:
            for path, write in self.writers.items():
                temporary = pending.enter_context(publishing(path))
                write(temporary)
                _record(path, _digest(temporary))
            self._refuse_to_destroy()


def _write_ubm(ubm: Artifact, variance_floor: float, path: Path) -> None:
    bob.write_ubm(path, GMM.from_arrays(ubm.stored().read()), variance_floor)


def _was_exported(path: Path) -> bool:
    """And not edited since. Its name and layout cannot tell, since other tools write the same."""
    return _digest(path) in _recorded(path)


def _recorded(path: Path) -> list[str]:
    record = path.with_name(RECORD)
    return record.read_text(errors="replace").split() if record.is_file() else []


def _record(path: Path, digest: str) -> None:
    if digest not in _recorded(path):
        with path.with_name(RECORD).open("a") as record:
            record.write(f"\n{digest}")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
