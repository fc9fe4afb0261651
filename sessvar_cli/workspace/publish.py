"""Files appear whole or not at all: write under a temporary name, sync, then publish."""

import os
import re
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sessvar_cli.errors import UserError

TEMPORARY = re.compile(r"\..+@(?P<host>[^@]*)@(?P<pid>\d+)@[0-9a-f]{8}\.tmp")


@contextmanager
def publishing(path: Path, replace: bool = True) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` on success. Without `replace`, the first to publish wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}@{socket.gethostname()}@{os.getpid()}@{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if replace or not link(temporary, path):
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def refuse_to_overwrite(path: Path, replaceable: Callable[[Path], bool] = lambda _: False) -> None:
    """Stop if an output would destroy something. `replaceable` recognises an earlier output of the same kind."""
    if (path.is_file() and not replaceable(path)) or (path.is_dir() and any(path.iterdir())):
        raise UserError(f"{path} exists already. Remove it, or choose another --output.")


def link(source: Path, path: Path) -> bool:
    """Hard-link unless `path` exists. False when the file system has no hard links."""
    try:
        path.hardlink_to(source)
    except FileExistsError:
        pass
    except OSError:
        return False
    return True


def write_text(path: Path, text: str) -> None:
    with publishing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
