"""Making an artifact's missing files."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from sessvar_cli.arrays import Arrays
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.workspace import files, memo, publish
from sessvar_cli.workspace.artifact import CHECKPOINT, Artifact, Task
from sessvar_cli.workspace.executors import Executor

log = logging.getLogger(__name__)


class Shard(NamedTuple):
    """Every `count`th part, starting at `number`."""

    number: int = 0
    total: int = 1

    def of(self, artifact: Artifact) -> range:
        return range(self.number, len(artifact.parts), self.total)


class Trained(Artifact):
    """One file that comes from many passes over the data, with a checkpoint after each."""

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


def build(artifact: Artifact, executor: Executor, shard: Shard = Shard(), adopt: bool = True) -> int:  # noqa: B008
    """Make the shard's missing and stale parts, and seal the artifact if it is whole. Returns their number."""
    missing = [index for index in shard.of(artifact) if not artifact.published(index)]
    for index in missing:
        if artifact.path(index).exists() and not artifact.published(index):
            artifact.path(index).unlink(missing_ok=True)
    if adopt:
        missing = _adopt(artifact, missing)
    try:
        if missing and isinstance(artifact, Trained):
            _make(artifact.path(0), artifact.header(0), partial(_train, artifact, executor))
        elif missing:
            _make_all(artifact, missing, executor)
    finally:
        memo.forget()
    artifact.seal()
    return len(missing)


def _adopt(artifact: Artifact, missing: list[int]) -> list[int]:
    """Link files of equal lineage from related artifacts, so one changed image redoes one shard."""
    relatives = [f for f in artifact.folder.parent.glob(f"{artifact.family[:6]}*") if f != artifact.folder]

    def adopted(index: int) -> bool:
        for candidate in (folder / artifact.path(index).name for folder in relatives):
            try:
                if files.read(candidate, ())[0].get("lineage") == artifact.lineage(index):
                    files.read(candidate)
                    artifact.folder.mkdir(exist_ok=True)
                    return publish.link(candidate, artifact.path(index))
            except UserError:
                continue
        return False

    return [index for index in missing if not adopted(index)]


def _make_all(artifact: Artifact, indices: Sequence[int], executor: Executor) -> None:
    """Bad samples do not stop the other parts, so that one message can name them all."""
    jobs = (partial(_make, artifact.path(i), artifact.header(i), artifact.task(i)) for i in indices)
    outcomes = _progress((map if artifact.serial else executor.map)(_attempt, jobs), artifact, len(indices), "shard")
    if failures := [outcome for outcome in outcomes if outcome]:
        raise Problems.together(failures)


def _attempt(job: Callable[[], None]) -> Problems | None:
    try:
        job()
    except Problems as problems:
        return problems
    return None


def _make(path: Path, header: files.Header, task: Task) -> None:
    arrays = task()
    rows = int(arrays["lengths"].sum()) if "lengths" in arrays else 0
    files.write(path, arrays, header | {"rows": rows}, replace=False)


def _train(artifact: Trained, executor: Executor) -> Arrays:
    checkpoint, state, history = artifact.folder / CHECKPOINT, None, []
    try:
        header, saved = files.read(checkpoint)
        if header["lineage"] == artifact.lineage(0):
            history, state = saved.pop("history").tolist(), saved
            log.info("%s: resuming after iteration %d", artifact, len(history))
    except files.Damaged:
        pass
    steps = artifact.train(state, history, executor)
    for state in _progress(steps, artifact, artifact.steps, "iteration", len(history)):
        if not np.isfinite(history[-1]):
            raise UserError(f"{artifact} diverged. Check the scale of the features, or train a smaller model.")
        files.write(checkpoint, state | {"history": np.array(history)}, artifact.header(0))
    assert state is not None
    return artifact.finish(state) | {"history": np.array(history)}


def _progress(items: Iterator[Any], artifact: Artifact, total: int, unit: str, done: int = 0) -> Iterator[Any]:
    """A bar on stderr, on a terminal only."""
    yield from tqdm(items, str(artifact), total, leave=False, unit=unit, initial=done, disable=None, delay=0.3)
