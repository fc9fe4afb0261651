"""Vectors in Kaldi's archives (.ark) and their indices (.scp). No command is run, and nothing is unpickled.

An archive is a run of `id`, a space and a vector. A binary vector is `\\0B`, `FV ` or `DV ` for its precision, its
length as the byte 4 and an int32, and its values; a matrix has `FM ` or `DM `, and two lengths. As text it is
`[ 1 2 3 ]`. An index has lines of `id file:offset`, which point at the vector.
"""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.formats import delimited

ID = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]")
BINARY = re.compile(rb"\0B([FD])([VM]) ")
TEXT = re.compile(rb"\s*\[([^\[\]]*)\]")
END = re.compile(rb"\s*\Z")
PLACE = re.compile(r"(.+?)(?::(\d+))?")


class Entry(NamedTuple):
    id: str
    archive: Path
    offset: int


def read(path: Path) -> Iterator[tuple[str, Array]]:
    data, offset = path.read_bytes(), 0
    while not END.match(data, offset):
        if not (found := ID.match(data, offset)):
            raise UserError(f"{path} is not a Kaldi archive, or is cut short at byte {offset:,}. Write it again.")
        id = os.fsdecode(found[1])
        vector, offset = _vector(data, found.end(), f"{path}: {id[:80]!r}")
        yield id, vector


def read_index(path: Path) -> list[Entry]:
    entries, archives = [], dict[str, Path]()
    with delimited.open_text(path) as file:
        for number, (id, *words) in delimited.words(file):
            place = PLACE.fullmatch(" ".join(words))
            if not place or "|" in (place[0][0], place[0][-1]) or place[0].endswith("]"):
                raise UserError(
                    f"{path}:{number}: expected 'id file.ark:offset'; commands are not run. "
                    "Write the vectors to an archive with Kaldi's copy-vector."
                )
            if place[1] not in archives:
                archives[place[1]] = _located(Path(place[1]), path, number)
            entries.append(Entry(id, archives[place[1]], int(place[2] or 0)))
    return entries


def read_entries(entries: Sequence[Entry]) -> Iterator[tuple[str, Array]]:
    """Archive by archive, so that each is read once."""
    for archive, own in groupby(sorted(entries, key=lambda entry: entry.archive), lambda entry: entry.archive):
        data = archive.read_bytes()
        for entry in own:
            yield entry.id, _vector(data, entry.offset, f"{archive}: {entry.id!r}")[0]


def write(path: Path, ids: Sequence[str], vectors: Array) -> None:
    """A binary archive. The ids may hold no spaces."""
    with path.open("wb") as file:
        for id, vector in zip(ids, vectors, strict=True):
            file.write(os.fsencode(f"{id} ") + _binary(vector))


def write_index(path: Path, archive: Path, ids: Sequence[str], vectors: Array) -> None:
    """Of an archive that `write` makes of the same vectors."""
    offset = 0
    with path.open("wb") as file:
        for id, vector in zip(ids, vectors, strict=True):
            offset += len(os.fsencode(f"{id} "))
            file.write(os.fsencode(f"{id} {archive}:{offset}\n"))
            offset += len(_binary(vector))


def _binary(vector: Array) -> bytes:
    return b"\0BFV \4" + struct.pack("<i", len(vector)) + vector.astype("<f4").tobytes()


def _vector(data: bytes, offset: int, origin: str) -> tuple[Array, int]:
    """The vector or matrix at an offset, and where it ends."""
    try:
        if text := TEXT.match(data, offset):
            return np.array([row.split() for row in text[1].strip().splitlines()], float), text.end()
        if kind := BINARY.match(data, offset):
            lengths = struct.Struct("<xi" if kind[2] == b"V" else "<xixi")
            shape, start = lengths.unpack_from(data, kind.end()), kind.end() + lengths.size
            if min(shape) >= 0:
                values = np.frombuffer(data, "<f4" if kind[1] == b"F" else "<f8", prod(shape), start)
                return values.reshape(shape), start + values.nbytes
    except (ValueError, OverflowError, struct.error) as error:
        raise UserError(f"{origin} is damaged or cut short. Write the archive again.") from error
    raise UserError(
        f"{origin} is not a plain Kaldi vector. Compressed and pickled entries are not read. "
        "Write the archive and its index again, as Kaldi's copy-vector does."
    )


def _located(archive: Path, index: Path, number: int) -> Path:
    """Kaldi's paths start from a recipe's folder, which is above the index. Both may also have been moved."""
    folders = [*index.absolute().parents, Path.cwd()]
    for candidate in (*(folder / archive for folder in folders), folders[0] / archive.name):
        if candidate.is_file():
            return candidate
    raise UserError(f"{index}:{number}: there is no file {archive}. Correct the path, or put it beside the index.")
