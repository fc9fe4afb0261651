"""Eye positions for a collection: from the detector, or from a user's files."""

import logging
import multiprocessing
import signal
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from sessvar_cli import registry
from sessvar_cli.errors import Problems, UserError, some
from sessvar_cli.formats import delimited
from sessvar_cli.modalities.face import detector
from sessvar_cli.modalities.face.annotations import Annotations
from sessvar_cli.protocols import collecting, lists
from sessvar_cli.protocols.lists import Entry
from sessvar_cli.workspace.executors import Executor, available_cores
from sessvar_cli.workspace.progress import progress
from sessvar_cli.workspace.publish import publishing

log = logging.getLogger(__name__)


def image_suffixes() -> tuple[str, ...]:
    return registry.modality("face").suffixes


def detect(data: Path, entries: Sequence[Entry], jobs: int | None) -> list[Entry]:
    """With the eyes that the detector finds. Images with no face, or with several, are named in the log."""
    detector.require_detector()
    outcomes = _detect_in_files(collecting.locate(data, entries, image_suffixes()), jobs or available_cores())
    result = []
    failures: dict[str, list[str]] = {}
    crowded = []
    for entry, outcome in zip(entries, outcomes, strict=True):
        if isinstance(outcome, str):
            failures.setdefault(outcome, []).append(entry.path)
            result.append(entry._replace(eyes=None))
        else:
            crowded += [entry.path] * (outcome.faces > 1)
            result.append(entry._replace(eyes=outcome.eyes))
    for reason, paths in failures.items():
        log.warning("No eyes in %s: %s.", some(paths), reason)
    if crowded:
        log.warning(
            "Several faces are in %s of the images, and the large, central one was taken. Check: %s.",
            f"{len(crowded):,}",
            some(crowded),
        )
    return result


def annotated(entries: Sequence[Entry], source: Annotations) -> list[Entry]:
    """With the eyes that the annotations give."""
    result = _with_eyes(entries, source)
    if not all(entry.eyes for entry in result):
        _name_unused_rows(source)
    return result


def _name_unused_rows(source: Annotations) -> None:
    if unused := source.unused_rows():
        log.warning("These rows of the eye table match no image, and may be misspelt: %s.", some(unused))


def _with_eyes(entries: Sequence[Entry], source: Annotations) -> list[Entry]:
    result, problems = [], []
    for entry in entries:
        try:
            result.append(entry._replace(eyes=source.eyes(entry.path)))
        except ValueError as error:
            problems.append(f"{entry.path}: {error}.")
    if problems:
        raise Problems(problems, "Correct these eye files.")
    if entries and not any(entry.eyes for entry in result):
        raise UserError(f"The annotations name none of the images, such as {entries[0].path}. Check --annotations.")
    return result


def annotate_lists(listed: lists.Lists, annotations: Path) -> None:
    source = Annotations(annotations)
    for fold in listed.by_fold().values():
        fold.entries = {name: _with_eyes(entries, source) for name, entries in fold.entries.items()}
    if eyeless := sorted({entry.path for entry in listed.rows() if not entry.eyes}):
        log.warning("%s has no eye positions for %s.", annotations, some(eyeless))
        _name_unused_rows(source)


def write_eyes(path: Path, entries: Sequence[Entry]) -> None:
    rows = ([entry.path, *(entry.eyes or [""] * len(lists.EYES))] for entry in entries)
    with publishing(path) as temporary:
        delimited.write(temporary, ["path", *lists.EYES], rows)


def _detect_in_files(paths: Sequence[Path], workers: int) -> list[detector.Detection | str]:
    """In processes, because dlib holds the GIL."""
    outcomes = []
    with (
        ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _leave_ctrl_c_to_the_parent) as pool,
        progress("annotate", len(paths), "image") as advance,
    ):
        for outcome in Executor(pool, 4 * workers).map(detector.detect_in_file, paths):
            outcomes.append(outcome)
            advance()
    return outcomes


def _leave_ctrl_c_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
