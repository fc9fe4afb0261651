"""One vector for each id, as other tools store their embeddings."""

import logging
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import h5py
import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.formats import ark, bob, delimited, layouts, trial_text

log = logging.getLogger(__name__)

HDF5 = (".h5", ".hdf5")
SINGLE = (".npy", *HDF5)  # the files of a folder
TABLES = (".csv", ".tsv", ".txt")
SUFFIXES = (".npz", *HDF5, ".ark", ".scp", *TABLES)
ID_COLUMNS = ("key", "path", "file", "filename", "utt", "utterance", "image", "sample", "id", "name")
NUMBERED = re.compile(r"\d\]?$")  # the name of one dimension's column
Named = Iterable[tuple[str, Array]]


@dataclass(frozen=True, eq=False)
class Vectors:
    ids: list[str]  # in a folder: the relative path without its suffix
    values: Array  # (S, R), float32
    files: list[Path]  # all that was read, as `sources` gives them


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
    return Vectors(ids, np.stack(rows), files)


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
        return _of_table(path)
    if suffix in (".npz", *HDF5):
        return _of_arrays(path, _arrays(path))
    raise UserError(f"{path} does not name its vectors. Give a folder, or a file that ends in {', '.join(SUFFIXES)}.")


def _files(folder: Path) -> list[Path]:
    """Below a folder and its links, without hidden ones."""
    files, seen, folders = [], set(), [folder]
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
            with np.lib.npyio.NpzFile(path, allow_pickle=False) as archive:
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
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and min(array.shape) > 1]
    texts = [name for name, array in arrays.items() if array.ndim == 1 and array.dtype.kind in "USO"]
    if not texts and (len(matrices) != 1 or any(array.dtype.kind == "f" for array in _others(arrays, matrices))):
        return arrays.items()
    lists = [name for column in ID_COLUMNS for name in arrays if name.lower() in (column, f"{column}s")][:1] or texts
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    if len(matrices) != 1 or len(lists) != 1 or arrays[lists[0]].shape != arrays[matrices[0]].shape[:1]:
        raise UserError(f"{path} must hold an array for each id, or one matrix and 'ids' with an id for each row.")
    if unused := arrays.keys() - {*matrices, *lists}:
        log.info(f"{path}: the ids are '{lists[0]}'. Not used: {', '.join(sorted(unused))}.")
    ids = [id.decode(errors="surrogateescape") if isinstance(id, bytes) else str(id) for id in arrays[lists[0]]]
    return zip(ids, arrays[matrices[0]], strict=True)


def _others(arrays: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
    return [array for name, array in arrays.items() if name not in names]


def _of_table(path: Path) -> Named:
    """An id and numbers in each row. Under a header, only the numbered columns are the vector."""
    with delimited.open_text(path) as file:
        head = list(islice(file, delimited.HEADER_WITHIN))
        if any(re.match(r"\s*\S+\s+\[", line) and line.rstrip().endswith("]") for line in head):
            return ark.read(path)
        delimiter = max(
            trial_text.DELIMITERS, key=lambda one: sum(_is_vector(trial_text.cells_of(x, one)) for x in head)
        )
        rows = (row for row in trial_text.split(chain(head, file), delimiter) if not row[1][0].startswith("#"))
        header: list[str] = []
        for first in rows:
            if _is_vector(first[1]):
                break
            header = first[1]
        else:
            raise UserError(f"{path} holds no vectors. Give rows of an id and its numbers.")
        key, columns = _columns(path, header, first[1])
        found = []
        for number, cells in chain([first], rows):
            try:
                if len(cells) <= columns[-1] or any(cells[max(len(header), columns[-1] + 1) :]):
                    raise ValueError(f"expected {columns[-1] + 1} columns, not {len(cells)}")
                if not cells[key]:
                    raise ValueError("the id is empty")
                found.append((cells[key], _numbers([cells[at] for at in columns])))
            except ValueError as error:
                raise UserError(f"{path}:{number}: {error}. Correct the line.") from error
    if not any(map(NUMBERED.search, header)):
        _refuse_labels(path, np.array([vector for _, vector in found]), columns)
    return found


def _refuse_labels(path: Path, values: Array, columns: Sequence[int]) -> None:
    """A person's number, taken for a dimension, would give away the answer."""
    whole = (values == values.round()).all(axis=0) & (values.std(axis=0) > 0)
    for at in (0, -1):
        if whole[at] and whole.mean() < 0.25:
            raise UserError(
                f"{path}: column {columns[at] + 1} holds only whole numbers, so it may be a label. Remove it, or add "
                "a header in which only the names of the vector's columns end in a number."
            )


def _is_vector(cells: Sequence[str]) -> bool:
    """Mostly numbers, and not those that count the columns, as pandas's header does."""
    numbers = [cell for cell in cells if re.fullmatch(r"[-+\N{MINUS SIGN}]?(\d*[.,]?\d+(e[-+]?\d+)?|nan)", cell, re.I)]
    counts = any(numbers == [str(n) for n in range(start, start + len(numbers))] for start in (0, 1))
    return len(numbers) >= max(2, sum(map(bool, cells)) / 2) and not counts


def _columns(path: Path, header: Sequence[str], row: Sequence[str]) -> tuple[int, list[int]]:
    """The column of the id, and those of the vector."""
    filled = [at for at, cell in enumerate(row) if cell]
    names = [name.lower() for name in header] if len(header) > filled[-1] and sum(map(bool, header)) > 1 else []
    key = next((names.index(name) for name in ID_COLUMNS if name in names), filled[0])
    columns = [at for at, name in enumerate(names) if at != key and NUMBERED.search(name)]
    if columns:
        if unused := [name for at, name in enumerate(names) if name and at not in (key, *columns)]:
            log.info(f"{path}: columns not used, since their names end in no number: {', '.join(unused)}.")
        return key, columns
    if header and not names:
        log.warning(f"{path}: the lines down to {' '.join(header)[:60]!r} are taken for a title.")
    if layouts.FRACTION.fullmatch(row[key]):
        raise UserError(f"{path} has no ids. Start each row with its sample's path or key.")
    return key, [at for at in range(filled[0], filled[-1] + 1) if at != key]


def _numbers(cells: Sequence[str]) -> Array:
    try:
        return np.array(cells, float)
    except ValueError:  # decimal commas, or a fault to name
        return np.array([delimited.number(cell) for cell in cells])
