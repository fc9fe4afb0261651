"""The one reader and the one writer of sessvar's HDF5 files."""

import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from sessvar_cli import __version__
from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.errors import UserError, suggest
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.publish import publishing

FORMAT = 1
Header = dict[str, Any]


class Damaged(UserError):
    """A file is cut short, altered or missing."""


class Missing(Damaged):
    """There is no such file."""


class Replaced(UserError):
    """A file is sound, but no longer the one that its manifest lists."""


@dataclass(frozen=True)
class Stored:
    """A published file, with the digest that its manifest promises."""

    path: Path
    digest: str

    def read(self, *names: str) -> Arrays:
        """The named datasets, or all. A damaged file is removed, so that the next run makes it again."""
        with self._removed_if_damaged():
            header, arrays = read(self.path, names or None)
        if header["digest"] != self.digest:
            self.path.with_name("manifest.json").unlink(missing_ok=True)
            raise Replaced(f"{self.path} was replaced by another job.")
        return arrays

    def rows(self, rows: Array, *names: str) -> Arrays:
        """Some rows of the named datasets. A dataset is read whole only the first time, for its checksum."""
        with self._removed_if_damaged(), _reading(self.path) as stream:
            layout = _layout(stream, self.path)
            if all((self.digest, name) in layout.checked for name in names):
                return {name: _rows(stream, layout.places[name], rows) for name in names}
        arrays = self.read(*names)
        layout.checked.update((self.digest, name) for name in names if layout.places[name].offset is not None)
        return {name: array[rows] for name, array in arrays.items()}

    @contextmanager
    def _removed_if_damaged(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            if not isinstance(error, Missing):  # another job may have published it since
                self.path.unlink(missing_ok=True)
            raise


class _Place(NamedTuple):
    """Where a dataset's bytes lie in its file."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int | None  # None where they are not in one piece, as after h5repack

    @classmethod
    def of(cls, dataset: h5py.h5d.DatasetID) -> "_Place":
        dtype, shape = dataset.dtype, dataset.shape
        offset = dataset.get_offset() if all(shape) else 0
        return cls(dtype, shape, None if dtype.hasobject else offset)


class _Layout(NamedTuple):
    """All that reading a file needs from h5py, which is slow, and serves one thread at a time."""

    attributes: dict[str, bytes]
    places: dict[str, _Place]
    checked: set[tuple[str, str]]  # the file's digest, and each dataset that `Stored.rows` found sound


def write(path: Path, arrays: Arrays, header: Header, replace: bool = True) -> None:
    """Publish the arrays, each with a checksum, and the header as attributes."""
    checksums = {name: digests.of_array(array) for name, array in arrays.items()}
    header = header | {"checksums": checksums, "digest": digests.of_value(checksums)}
    header |= {"sessvar": __version__, "created": datetime.now(UTC).isoformat(timespec="seconds")}
    attributes = {name: json.dumps(value).encode() for name, value in header.items()}
    with publishing(path, replace) as temporary:
        with _Sink(temporary, "w+") as sink, _create(sink) as file:
            file.attrs["format_version"] = FORMAT
            for name, value in attributes.items():
                file.attrs[name] = np.bytes_(value)
            places = {name: _Place.of(file.create_dataset(name, data=array).id) for name, array in arrays.items()}
        _slot(_identity(temporary.stat()))[:] = [_Layout(attributes, places, set())]


def read(path: Path, names: Iterable[str] | None = None) -> tuple[Header, Arrays]:
    """The header and the named datasets (by default all), checked against their checksums."""
    with _reading(path) as stream:
        layout = _layout(stream, path)
        header = {name: json.loads(value) for name, value in layout.attributes.items()}
        checksums = header["checksums"]
        wanted = list(checksums if names is None else names)
        arrays = {name: _array(stream, name, layout.places[name]) for name in wanted if name in checksums}
    sound = all(digests.of_array(array) == checksums[name] for name, array in arrays.items())
    if not sound or header.get("digest") != digests.of_value(checksums):
        _slot.cache_clear()
        raise Damaged(f"{path} is damaged: a checksum does not match.")
    if absent := [name for name in wanted if name not in checksums]:
        raise UserError(f"{path} is sound, but has no dataset '{absent[0]}'. {suggest(absent[0], checksums)}")
    return header, arrays


def read_header(path: Path) -> Header:
    header, _ = read(path, ())
    return header


def shapes(path: Path) -> dict[str, str]:
    """Each dataset's type and shape, without reading it."""
    with _reading(path) as stream:
        return {name: f"{place.dtype} {place.shape}" for name, place in _layout(stream, path).places.items()}


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise UserError(
            f"{path} has format version {version}, and this sessvar reads up to {FORMAT}. "
            "Upgrade sessvar, or use another --work folder."
        )


def encode(texts: Iterable[str]) -> Array:
    """Fixed-length UTF-8, which unlike variable-length text is covered by the checksum."""
    encoded = [text.encode(errors="surrogateescape") for text in texts]
    return np.array(encoded, h5py.string_dtype(length=max([1, *map(len, encoded)])))


class _Sink(io.FileIO):
    """Holds back a write error until it is closed: HDF5 can crash the process after a write has failed."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.failure else super().truncate(size)

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        if self.failure:
            raise OSError(self.failure.errno, self.failure.strerror, str(Path(str(self.name)).parent))


def _layout(stream: io.BufferedReader, path: Path) -> _Layout:
    """Through a Python file, HDF5 takes no lock, which fails on many NFS mounts, and ignores who else has it open."""
    slot = _slot(_identity(os.fstat(stream.fileno())))
    if not slot:
        with h5py.File(stream, "r") as file:
            values = dict(_attributes(file.id))
            check_format(int(values["format_version"]), path)
            attributes = {name: value for name, value in values.items() if isinstance(value, bytes)}
            names = json.loads(attributes["checksums"])
            places = {name: _Place.of(h5py.h5d.open(file.id, name.encode())) for name in names}
        slot.append(_Layout(attributes, places, set()))
    return slot[0]


def _attributes(file: h5py.h5f.FileID) -> Iterator[tuple[str, Any]]:
    """Those that are one number or one text. h5py's own way to them is slower."""
    for index in range(h5py.h5a.get_num_attrs(file)):
        attribute = h5py.h5a.open(file, index=index)
        if attribute.shape == () and (dtype := attribute.dtype).kind in "iuS":
            value = np.empty((), dtype)
            attribute.read(value)
            yield attribute.name.decode(), value.item()


@lru_cache(8192)
def _slot(identity: tuple[int, ...]) -> list[_Layout]:
    """Holds the layout of a file that this process has written or read."""
    return []


def _identity(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


def _array(stream: io.BufferedReader, name: str, place: _Place) -> Array:
    if place.offset is None:
        with h5py.File(stream, "r") as file:
            return np.asarray(file[name][()])
    array = np.empty(place.shape, place.dtype)
    _fill(array, stream, place.offset)
    return array


def _rows(stream: io.BufferedReader, place: _Place, rows: Array) -> Array:
    assert place.offset is not None
    array = np.empty((len(rows), *place.shape[1:]), place.dtype)
    breaks = np.flatnonzero(rows[1:] != rows[:-1] + 1) + 1
    for start, end in pairwise([0, *breaks.tolist(), len(rows)]):
        _fill(array[start:end], stream, place.offset + int(rows[start]) * array[:1].nbytes)
    return array


def _fill(array: Array, stream: io.BufferedReader, offset: int) -> None:
    stream.seek(offset)
    if stream.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
        raise ValueError("it is cut short")


def _create(sink: _Sink) -> h5py.File:
    """In the 1.10 layout, whose metadata has checksums."""
    return h5py.File(sink, "w", libver=("v110", "v110"))


@contextmanager
def _reading(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as stream:
            yield stream
    except FileNotFoundError as error:
        raise Missing(f"{path} is missing.") from error
    except (OSError, KeyError, ValueError, TypeError, OverflowError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
            raise
        raise Damaged(f"{path} is damaged, or was not written by sessvar.") from error
