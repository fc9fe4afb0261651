"""The files of one protocol, in a folder or a tarball that may hold several protocols, or folds."""

import io
import re
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path

from sessvar_cli.errors import UserError

FOLD = re.compile(r"fold-(\d+)", re.IGNORECASE)
SETS = ("train", "norm", "dev", "eval")
LIST_SUFFIXES = (".csv", ".lst")
MAX_LIST_BYTES = 1 << 31
Files = dict[Path, Callable[[], bytes]]  # each with what reads it


def fold_name(index: int) -> str:
    return f"fold-{index + 1:02}"


def open_protocol(source: Path) -> dict[str, Files]:
    """The files in train/, dev/ and eval/ of each fold. A protocol without folds has the one name "".

    A path may go on inside a tarball, as in bob.tar.gz/default.
    """
    if source.is_dir():
        container = source
        files = _in_folder(source)
    else:
        container = next((path for path in (source, *source.parents) if path.is_file()), source)
        if not container.is_file() or not tarfile.is_tarfile(container):
            raise UserError(f"The protocol {source} is not a folder or a tarball. Check --protocol.")
        files = _in_tarball(container)
    protocols: dict[Path, dict[str, Files]] = {}
    for path, read in files.items():
        root = path.parent.parent
        fold = root.name if root != source and FOLD.fullmatch(root.name) else ""
        protocols.setdefault(root.parent if fold else root, {}).setdefault(fold, {})[path] = read
    if not protocols:
        return {"": {}}
    folds = protocols[_choose(list(protocols), source, container)]
    if "" in folds and len(folds) > 1:
        raise UserError(f"{source} holds folds, and lists beside them. Move those lists into a fold, or remove them.")
    return dict(sorted(folds.items(), key=lambda fold: (len(fold[0]), fold[0])))


def _choose(roots: list[Path], source: Path, container: Path) -> Path:
    if source in roots:
        return source
    wanted = source.relative_to(container).parts
    fitting = [root for root in roots if not wanted or root.parts[-len(wanted) :] == wanted]
    if len(fitting) != 1:
        names = ", ".join(str(root.relative_to(container)) for root in roots)
        raise UserError(f"{container} holds the protocols {names}. Choose one, as in: --protocol {roots[0]}")
    return fitting[0]


def _in_folder(folder: Path) -> Files:
    roots = [folder, *(path for path in folder.iterdir() if path.is_dir() and FOLD.fullmatch(path.name))]
    sets = [path for root in roots for path in root.iterdir() if path.name.lower() in SETS]
    return {path: path.read_bytes for one in sets for path in sorted(one.glob("[!.]*")) if path.is_file()}


def _in_tarball(tarball: Path) -> Files:
    files: Files = {}
    left = MAX_LIST_BYTES
    try:
        with tarfile.open(tarball) as archive:
            for member in archive:
                if (left := left - member.size) < 0:
                    raise UserError(f"{tarball} unpacks to more than 2 GB, the limit. Pack only the lists.")
                path = tarball / member.name.lstrip("/")
                is_list = path.suffix.lower() in LIST_SUFFIXES and not path.name.startswith(".")
                in_set = path.parent.name.lower() in SETS and tarball in path.parent.parents
                if member.isfile() and is_list and in_set and (file := archive.extractfile(member)):
                    files[path] = io.BytesIO(file.read()).getvalue
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise UserError(f"{tarball} is cut short or damaged ({error}). Fetch it again.") from error
    return files
