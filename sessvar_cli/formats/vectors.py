"""One vector for each id, as other tools store their embeddings."""

import logging
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.formats import ark, bob, vector_table

log = logging.getLogger(__name__)

HDF5 = (".h5", ".hdf5")
SINGLE = (".npy", *HDF5)  # the files of a folder
TABLES = (".csv", ".tsv", ".txt")
SUFFIXES = (".npz", *HDF5, ".ark", ".scp", *TABLES)
Named = Iterable[tuple[str, Array]]


@dataclass(frozen=True, eq=False)
class Vectors:
    ids: list[str]  # in a folder: the relative path without its suffix
    values: Array  # (S, R), float32


def sources(path: Path) -> list[Path]:
    """The files whose content decides what `read` gives, without reading the vectors."""
    if path.is_dir():
        return [file for file in _files(path) if file.suffix.lower() in SINGLE]
    if not path.is_file():
        raise UserError(f"The embeddings {path} do not exist. Check the path.")
    if path.suffix.lower() == ".scp":
        return [path, *sorted({entry.archive for entry in ark.read_index(path)})]
    return [path]


def holds_vectors(path: Path) -> bool:
    """Whether a path looks like embeddings. A folder of matrices holds features instead."""
    if not path.is_dir():
        return path.is_file() and path.suffix.lower() in SUFFIXES
    for file in sources(path):
        try:
            return bob.read_array(file.read_bytes()).squeeze().ndim == 1
        except ValueError:
            continue
    return False


def read(path: Path) -> Vectors:
    """A folder of .npy or HDF5 files, or one .npz, HDF5, CSV, .ark or .scp file."""
    files = sources(path)
    ids, rows, problems = [], [], []
    for id, array in _named(path, files):
        if fault := _fault(array):
            problems.append(f"{path}: {id!r} {fault}.")
        else:
            ids.append(id)
            rows.append(array.astype(np.float32).ravel())
    for usual, _ in Counter(map(len, rows)).most_common(1):
        odd = ((id, len(row)) for id, row in zip(ids, rows, strict=True) if len(row) != usual)
        problems += [f"{path}: {id!r} has {length} values, and most have {usual}." for id, length in odd]
    problems += [f"{path}: {id!r} has {count} vectors." for id, count in Counter(ids).items() if count > 1]
    if problems:
        raise Problems(problems, "Give each sample one vector of finite numbers, all of one length.")
    if not ids:
        cure = "Give a folder of .npy or HDF5 files, or name one .npz, HDF5, CSV, .ark or .scp file."
        raise UserError(f"{path} holds no vectors. {cure}")
    return Vectors(ids, np.stack(rows))


def write(path: Path, ids: Sequence[str], values: Array) -> None:
    """As .npz, with the arrays `ids` and `vectors`."""
    with path.open("wb") as file:
        np.savez(file, ids=np.array(ids, str), vectors=values.astype(np.float32))


def _fault(array: Array) -> str | None:
    if array.dtype.kind not in "fiu":
        return "does not hold numbers"
    if array.squeeze().ndim != 1 or not array.size:
        return f"has the shape {array.shape}, so it is not one vector"
    if not (np.abs(array) < np.float64(bob.MAX_MAGNITUDE)).all():
        return f"holds NaN, or values past {bob.MAX_MAGNITUDE:g}"
    return None if array.astype(np.float32).any() else "is all zeros, so it has no direction"


def _named(path: Path, files: Sequence[Path]) -> Named:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _of_folder(path, files)
    if suffix == ".scp":
        return ark.read_entries(ark.read_index(path))
    if suffix == ".ark":
        return ark.read(path)
    if suffix in TABLES:
        return vector_table.read(path)
    if suffix in (".npz", *HDF5):
        return _of_arrays(path, _arrays(path))
    raise UserError(f"{path} does not name its vectors. Give a folder, or a file that ends in {', '.join(SUFFIXES)}.")


def _files(folder: Path) -> list[Path]:
    """Below a folder and its links, without hidden ones."""
    files: list[Path] = []
    seen = set()
    folders = [folder]
    while folders:
        if (real := (current := folders.pop()).resolve()) not in seen:
            seen.add(real)
            for entry in sorted(current.iterdir()):
                if not entry.name.startswith("."):
                    (folders if entry.is_dir() else files).append(entry)
    return sorted(files)


def _of_folder(folder: Path, files: Sequence[Path]) -> Named:
    if others := [file for file in _files(folder) if file.suffix.lower() not in SINGLE]:
        log.info(f"{folder}: {len(others):,} files are neither .npy nor HDF5 and are not read, such as {others[0]}.")
    for file in files:
        try:
            yield file.relative_to(folder).with_suffix("").as_posix(), bob.read_array(file.read_bytes())
        except ValueError as error:
            raise UserError(f"Cannot read {file}: {error}. Save it again as an array of numbers.") from error


def _arrays(path: Path) -> dict[str, Array]:
    try:
        if path.suffix.lower() == ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return {name: np.asarray(archive[name]) for name in archive.files}
        with h5py.File(path, "r", locking=False) as file:
            names: list[str] = []
            file.visit(names.append)
            return {name: bob.stored(file, name) for name in names if isinstance(file[name], h5py.Dataset)}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cure = "Save it again with arrays of numbers and of plain strings, since pickles are not read."
        raise UserError(f"Cannot read {path}: {error}. {cure}") from error


def _of_arrays(path: Path, arrays: Mapping[str, Array]) -> Named:
    """An array for each id, or one matrix and the ids of its rows."""
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    texts = [name for name, array in arrays.items() if array.ndim == 1 and array.dtype.kind in "USO"]
    floats = [array for array in arrays.values() if array.dtype.kind == "f"]
    if not texts and not (len(floats) == 1 and floats[0].squeeze().ndim == 2):
        return arrays.items()
    named = [name for column in vector_table.ID_COLUMNS for name in arrays if name.lower() in (column, f"{column}s")]
    lists = named[:1] or texts
    if len(matrices) != 1 or len(lists) != 1 or arrays[lists[0]].shape != arrays[matrices[0]].shape[:1]:
        raise UserError(f"{path} must hold an array for each id, or one matrix and 'ids' with an id for each row.")
    if unused := arrays.keys() - {*matrices, *lists}:
        log.info(f"{path}: the ids are '{lists[0]}'. Not used: {', '.join(sorted(unused))}.")
    ids = [os.fsdecode(id) if isinstance(id, bytes) else str(id) for id in arrays[lists[0]]]
    return zip(ids, arrays[matrices[0]], strict=True)
