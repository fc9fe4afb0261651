"""Outputs that may replace only what sessvar wrote, and nobody has edited since.

Other tools write the same names and layouts, so only its digest shows that a file is ours.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import xxhash

from sessvar_cli.workspace.publish import publishing, refuse_to_overwrite

RECORD = ".sessvar-exports"  # in each folder: a line of name and digest for each file that was written there
Writer = Callable[[Path], object]


def publish(writers: Mapping[Path, Writer]) -> None:
    """No file appears until all are written."""
    with ExitStack() as pending:
        refuse_to_destroy(writers)
        for path, write in writers.items():
            temporary = pending.enter_context(publishing(path))
            write(temporary)
            _record(path, _digest(temporary))


def refuse_to_destroy(paths: Iterable[Path]) -> None:
    for path in paths:
        refuse_to_overwrite(path, unedited)


def unedited(path: Path) -> bool:
    return _digest(path) in _recorded(path)


def written_in(folder: Path) -> list[Path]:
    """The files that were published there, edited or not."""
    return sorted(path for path in folder.iterdir() if path.is_file() and _recorded(path))


def _recorded(path: Path) -> list[str]:
    record = path.with_name(RECORD)
    lines = record.read_text(errors="replace").splitlines() if record.is_file() else []
    return [line.removeprefix(_start(path)) for line in lines if line.startswith(_start(path))]


def _record(path: Path, digest: str) -> None:
    if digest not in _recorded(path):
        with path.with_name(RECORD).open("a") as record:
            record.write(f"\n{_start(path)}{digest}")


def _start(path: Path) -> str:
    return quote(path.name, errors="surrogateescape") + " "


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
