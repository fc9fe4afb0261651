"""Making an artifact's missing files."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from sessvar_cli.arrays import Arrays
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.workspace import files, memo, publish
from sessvar_cli.workspace.artifact import CHECKPOINT, Artifact, Task
from sessvar_cli.workspace.executors import Executor
from sessvar_cli.workspace.progress import progress

log = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 2.0  # the most work that a killed job loses, beyond the pass that it was in


class Shard(NamedTuple):
    """Every `total`th part, starting at `number`."""

    number: int = 0
    total: int = 1

    def of(self, artifact: Artifact) -> range:
        """The parts that this shard owns."""
        return range(self.number, len(artifact.parts), self.total)

    def needs(self, artifact: Artifact) -> range:
        """The parts that it makes if they are missing. Every shard needs a trained model, so the first makes it."""
        return range(1) if isinstance(artifact, Trained) else self.of(artifact)


class Trained(Artifact):
    """One file that comes from many passes over the data, with checkpoints between them."""

    steps: int
    objective = ""  # what the history holds, where that is worth a plot

    def phases(self) -> dict[str, slice]:
        """The parts of the history that belong together, by name."""
        return {"": slice(None)}

    def train(self, resume: Arrays | None, history: list[float], executor: Executor) -> Iterator[Arrays]:
        """Yield the state after each step, having appended that step's objective to `history`."""
        raise NotImplementedError

    def finish(self, state: Arrays) -> Arrays:
        """The part of the last state that is the model."""
        return state

    def checkpoint(self) -> Arrays | None:
        """The last saved state with its `history`, unless it is damaged or comes from other inputs."""
        try:
            header, state = files.read(self.folder / CHECKPOINT)
        except files.Damaged:
            return None
        return state if header["lineage"] == self.lineage(0) else None


@dataclass(frozen=True)
class _Part:
    """One file to make. It pickles, to reach a Dask worker."""

    path: Path
    header: files.Header
    task: Task

    def make(self) -> Problems | None:
        """Returns the faults of bad samples, which do not stop the other parts, so that one message names all."""
        try:
            arrays = self.task()
        except Problems as problems:
            return problems
        rows = int(arrays["lengths"].sum()) if "lengths" in arrays else 0
        files.write(self.path, arrays, self.header | {"rows": rows}, replace=False)
        return None


def build(artifact: Artifact, executor: Executor, shard: Shard = Shard(), adopt: bool = True) -> int:  # noqa: B008
    """Make the shard's missing and stale parts, and seal the artifact if it is whole. Returns their number."""
    missing = [index for index in shard.needs(artifact) if not artifact.published(index)]
    for index in missing:
        if artifact.path(index).exists() and not artifact.published(index):
            artifact.path(index).unlink(missing_ok=True)
    if adopt:
        missing = _adopt(artifact, missing)
    try:
        failures = _make(artifact, missing, executor) if missing else []
    finally:
        memo.forget()
    if failures:
        raise Problems.together(failures)
    artifact.seal()
    return len(missing)


def _adopt(artifact: Artifact, missing: list[int]) -> list[int]:
    """Link files of equal lineage from related artifacts, so one changed image redoes one shard."""
    family = artifact.folder.parent.glob(f"{artifact.family[:6]}*")
    relatives = [folder for folder in family if folder != artifact.folder]

    def adopted(index: int) -> bool:
        for candidate in (folder / artifact.path(index).name for folder in relatives):
            try:
                if files.read_header(candidate).get("lineage") == artifact.lineage(index):
                    files.read(candidate)  # checks the arrays
                    artifact.folder.mkdir(exist_ok=True)
                    return publish.link(candidate, artifact.path(index))
            except UserError:
                continue
        return False

    return [index for index in missing if not adopted(index)]


def _make(artifact: Artifact, indices: Sequence[int], executor: Executor) -> list[Problems]:
    if isinstance(artifact, Trained):
        outcomes = [_Part(artifact.path(0), artifact.header(0), partial(_train, artifact, executor)).make()]
    else:
        parts = (_Part(artifact.path(index), artifact.header(index), artifact.task(index)) for index in indices)
        apply = map if artifact.serial else executor.map
        outcomes = []
        with progress(str(artifact), len(indices), "shard") as advance:
            for outcome in apply(_Part.make, parts):
                outcomes.append(outcome)
                advance()
    return [problems for problems in outcomes if problems]


def _train(artifact: Trained, executor: Executor) -> Arrays:
    resume = artifact.checkpoint()
    history = resume.pop("history").tolist() if resume else []
    if resume:
        log.info("%s: resuming after iteration %d", artifact, len(history))
    state = resume
    with (
        progress(str(artifact), artifact.steps, "iteration", len(history)) as advance,
        _Checkpoints(artifact) as checkpoints,
    ):
        for state in artifact.train(resume, history, executor):
            if not np.isfinite(history[-1]):
                raise UserError(f"{artifact} diverged. Check the scale of the features, or train a smaller model.")
            checkpoints.offer(state | {"history": np.array(history)})
            advance()
    assert state is not None
    return artifact.finish(state) | {"history": np.array(history)}


class _Checkpoints:
    """Saves the first state, and then the latest every few seconds and when training is stopped."""

    def __init__(self, artifact: Trained) -> None:
        self._artifact = artifact
        self._unsaved: Arrays | None = None
        self._due = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure and not issubclass(failure, Exception):
            self._save()

    def offer(self, state: Arrays) -> None:
        self._unsaved = state
        if self._artifact.steps > 1 and time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        if self._unsaved:
            files.write(self._artifact.folder / CHECKPOINT, self._unsaved, self._artifact.header(0))
        self._unsaved = None
        self._due = time.monotonic() + CHECKPOINT_SECONDS
