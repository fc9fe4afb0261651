"""The one reader and the one writer of sessvar's HDF5 files."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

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
        try:
            header, arrays = read(self.path, names or None)
        except Damaged as error:
            if not isinstance(error, Missing):  # another job may have published it since
                self.path.unlink(missing_ok=True)
            raise
        if header["digest"] != self.digest:
            self.path.with_name("manifest.json").unlink(missing_ok=True)
            raise Replaced(f"{self.path} was replaced by another job.")
        return arrays


def write(path: Path, arrays: Arrays, header: Header, replace: bool = True) -> None:
    """Publish the arrays, each with a checksum, and the header as attributes."""
    checksums = {name: digests.of_array(array) for name, array in arrays.items()}
    header = header | {"checksums": checksums, "digest": digests.of_value(checksums)}
    header |= {"sessvar": __version__, "created": datetime.now(UTC).isoformat(timespec="seconds")}
    with publishing(path, replace) as temporary, _Sink(temporary, "w+") as sink, _create(sink) as file:
        file.attrs["format_version"] = FORMAT
        for name, value in header.items():
            file.attrs[name] = np.bytes_(json.dumps(value))
        for name, array in arrays.items():
            file[name] = array


def read(path: Path, names: Iterable[str] | None = None) -> tuple[Header, Arrays]:
    """The header and the named datasets (by default all), checked against their checksums."""
    with _reading(path) as file:
        check_format(int(file.attrs["format_version"]), path)
        header = {name: json.loads(value) for name, value in file.attrs.items() if isinstance(value, bytes)}
        checksums = header["checksums"]
        wanted = list(checksums if names is None else names)
        arrays = {name: np.asarray(file[name][()]) for name in wanted if name in checksums}
    sound = all(digests.of_array(array) == checksums[name] for name, array in arrays.items())
    if not sound or header.get("digest") != digests.of_value(checksums):
        raise Damaged(f"{path} is damaged: a checksum does not match.")
    if absent := [name for name in wanted if name not in checksums]:
        raise UserError(f"{path} is sound, but has no dataset '{absent[0]}'. {suggest(absent[0], checksums)}")
    return header, arrays


def read_header(path: Path) -> Header:
    header, _ = read(path, ())
    return header


def shapes(path: Path) -> dict[str, str]:
    """Each dataset's type and shape, without reading it."""
    with _reading(path) as file:
        return {name: f"{file[name].dtype} {file[name].shape}" for name in json.loads(file.attrs["checksums"])}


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


def _create(sink: _Sink) -> h5py.File:
    """In the 1.10 layout, whose metadata has checksums."""
    return h5py.File(sink, "w", libver=("v110", "v110"))


@contextmanager
def _reading(path: Path) -> Iterator[h5py.File]:
    """Through a Python file, HDF5 takes no lock, which fails on many NFS mounts, and ignores who else has it open."""
    try:
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            yield file
    except FileNotFoundError as error:
        raise Missing(f"{path} is missing.") from error
    except (OSError, KeyError, ValueError, TypeError, OverflowError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
            raise
        raise Damaged(f"{path} is damaged, or was not written by sessvar.") from error
