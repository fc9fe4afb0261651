"""Running jobs say which artifacts they use, so that cleaning up leaves those alone."""

import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sessvar_cli.workspace.progress import repeating
from sessvar_cli.workspace.publish import host_name, write_text

FOLDER = ".running"
HEARTBEAT = 30  # seconds between signs of life
SILENCE = 900  # seconds without one before a job counts as dead


@contextmanager
def lease(work: Path, names: Iterable[str]) -> Iterator[None]:
    path = work / FOLDER / f"{uuid.uuid4().hex}.json"
    write_text(path, json.dumps({"host": host_name(), "pid": os.getpid(), "artifacts": list(names)}))

    def beat() -> None:
        with suppress(OSError):
            os.utime(path)

    try:
        with repeating(beat, HEARTBEAT):
            yield
    finally:
        path.unlink(missing_ok=True)


def survey(work: Path) -> tuple[set[str], list[Path]]:
    """The artifacts of running jobs, and the leases of dead ones."""
    in_use: set[str] = set()
    expired = []
    for path in work.glob(f"{FOLDER}/*.json"):
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            record = json.loads(path.read_bytes())
            if alive(record["host"], record["pid"], path):
                in_use.update(record["artifacts"])
            else:
                expired.append(path)
    return in_use, expired


def alive(host: str, pid: int, path: Path) -> bool:
    """Whether the writer of a file may still be running. On another host, only the file's age can tell."""
    if host != host_name() or os.name != "posix":
        return time.time() - path.stat().st_mtime < SILENCE
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
