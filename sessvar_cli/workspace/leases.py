"""Running jobs say which artifacts they use, so that cleaning up leaves those alone."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sessvar_cli.workspace.publish import write_text

FOLDER = ".running"
HEARTBEAT, SILENCE = 30, 900  # seconds between signs of life, and without one before a job counts as dead


@contextmanager
def lease(work: Path, names: Iterable[str]) -> Iterator[None]:
    path, finished = work / FOLDER / f"{uuid.uuid4().hex}.json", threading.Event()
    write_text(path, json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "artifacts": list(names)}))

    def beat() -> None:
        while not finished.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(path)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        path.unlink(missing_ok=True)


def survey(work: Path) -> tuple[set[str], list[Path]]:
    """The artifacts of running jobs, and the leases of dead ones."""
    in_use, expired = set[str](), []
    for path in work.glob(f"{FOLDER}/*.json"):
        with suppress(FileNotFoundError, ValueError, KeyError):
            record = json.loads(path.read_bytes())
            if alive(record["host"], record["pid"], path):
                in_use.update(record["artifacts"])
            else:
                expired.append(path)
    return in_use, expired


def alive(host: str, pid: int, path: Path) -> bool:
    """Whether the writer of a file may still be running. On another host, only the file's age can tell."""
    if host != socket.gethostname() or os.name != "posix":
        return time.time() - path.stat().st_mtime < SILENCE
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
