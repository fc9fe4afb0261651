"""Files appear whole or not at all: write under a temporary name, sync, then publish."""

import os
import re
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sessvar_cli.errors import UserError

TEMPORARY = re.compile(r"\..+@(?P<host>[^@]*)@(?P<pid>\d+)@[0-9a-f]{8}\.tmp")


@contextmanager
def publishing(path: Path, replace: bool = True) -> Iterator[Path]:
    """Yield a temporary path that becomes the file `path` on success. Missing folders above it are made.

    Without `replace`, the first to publish wins. A symbolic link stays, and its target is written.
    """
    _refuse_obstacles(path)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    if path.is_symlink():
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary(path)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if replace or not link(temporary, path):
            temporary.replace(path)
    except OSError as error:
        if str(error.filename) == str(temporary):
            error.filename = str(path)
        raise
    finally:
        if temporary.exists():
            temporary.unlink(missing_ok=True)


def refuse_to_overwrite(path: Path, replaceable: Callable[[Path], bool] = lambda _: False) -> None:
    """Stop if an output would destroy something. `replaceable` recognises an earlier file of the same kind."""
    _refuse_obstacles(path)
    if path.is_dir() and any(path.iterdir()):
        raise UserError(f"{path} exists already, and is a folder with files in it. Give --output a new name.")
    if path.is_file() and not replaceable(path):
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
    """In UTF-8. A file name that is not UTF-8 keeps its own bytes."""
    with publishing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="surrogateescape")


@cache
def host_name() -> str:
    """Equal only where a process id means the same process. Containers can share a host's name but not its ids."""
    name = socket.gethostname()
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    except OSError:  # not Linux
        return name
    return f"{name}-{boot}-{namespace}"


def _temporary(path: Path) -> Path:
    """Names its writer, so that it can be removed once that has died. It fits the 255 bytes that a name may have."""
    return path.with_name(f".{path.name[:32]}@{host_name()}@{os.getpid()}@{uuid.uuid4().hex[:8]}.tmp")


def _refuse_obstacles(path: Path) -> None:
    """Stop unless the path is a file, a folder, or a free name below a folder."""
    nearest = next(one for one in (path, *path.parents) if os.path.lexists(one))
    if nearest.is_symlink() and not nearest.exists():
        raise UserError(f"{nearest} is a link to {nearest.readlink()}, which does not exist. Remove or mend the link.")
    if nearest != path and not nearest.is_dir():
        raise UserError(f"{path} cannot be written, because {nearest} is not a folder. Choose another place.")
    if nearest.is_fifo() or nearest.is_char_device() or nearest.is_block_device() or nearest.is_socket():
        raise UserError(f"{path} is a device or a pipe. Name an ordinary file.")
