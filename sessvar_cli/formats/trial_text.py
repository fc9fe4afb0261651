"""The text of a score file or a trial list, as arrays. Each id is kept once, however many trials it is in."""

import csv
import gzip
import logging
import re
import shutil
import tarfile
import zlib
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.formats import bulk, delimited, layouts
from sessvar_cli.formats.bulk import Coded
from sessvar_cli.formats.layouts import Layout

log = logging.getLogger(__name__)

LARGE = 1 << 20  # bytes: a smaller file is read before DuckDB has started
SAMPLE_PLACES, SAMPLE_BYTES = 64, 2048
SPACES = " "  # as a delimiter: any run of white space
DELIMITERS = ("\t", ";", "|", ",", SPACES)  # in a tie, the first
UNTIDY_WORD = re.compile(r"\s|^$")
UNTIDY_CELL = re.compile(r"""^[\s'"]|\s$""")
NEEDED = ("model", "claimed", "probe", "true", "label")  # the roles whose cells may not be empty


@dataclass(frozen=True)
class TrialText:
    origin: Path  # as the user named it
    file: Path  # the plain text
    layout: Layout
    delimiter: str
    skip: int  # lines above the first trial

    def read(self, groups: Sequence[Sequence[int]]) -> tuple[list[Coded], Array]:
        """Each group of columns, and the scores, which are empty without a score column.

        A large file is read in bulk if that is sure to give the same. If not, its lines are read one by one.
        """
        if self.file.stat().st_size >= LARGE:
            dialect = bulk.Dialect(self.delimiter, self.skip, self.layout.width)
            found = bulk.read(self.file, dialect, groups, self.layout.roles.get("score"))
            if found and all(map(self._is_tidy, groups, found[0])):
                return found
        return self._by_line(groups)

    def _is_tidy(self, group: Sequence[int], coded: Coded) -> bool:
        """Whether no cell is at fault, and reading by line would change none."""
        untidy = UNTIDY_WORD if self.delimiter == SPACES else UNTIDY_CELL
        columns = zip(group, map(set, zip(*coded.values, strict=True)), strict=False)
        return not any(
            any(map(untidy.search, cells)) or self._fault(at, cells) or (at == 0 and any(map(_is_comment, cells)))
            for at, cells in columns
        )

    def _fault(self, at: int, cells: Collection[str]) -> str | None:
        """What is wrong with some cells of one column."""
        if "" in cells and at in map(self.layout.roles.get, NEEDED):
            return "an id or a label is empty"
        if at == self.layout.roles.get("label"):
            for cell in cells:
                if layouts.label(cell) is None:
                    return f"'{cell}' is no known label, such as 1, 0, target or nontarget"
        return None

    def _by_line(self, groups: Sequence[Sequence[int]]) -> tuple[list[Coded], Array]:
        values: list[dict[tuple[str, ...], int]] = [{} for _ in groups]
        indices = [array("i") for _ in groups]
        scores = array("d")
        width = self.layout.width
        last = max(chain(self.layout.roles.values(), *groups))
        for number, cells in self._rows():
            try:
                if len(cells) <= last or any(cells[width:]):
                    raise ValueError(f"expected {width} columns, not {len(cells)}")
                if "score" in self.layout.roles:
                    scores.append(layouts.score(cells[self.layout.roles["score"]]))
                for group, seen, index in zip(groups, values, indices, strict=True):
                    value = tuple([cells[at] for at in group])
                    for at in () if value in seen else group:
                        if fault := self._fault(at, [cells[at]]):
                            raise ValueError(fault)
                    index.append(seen.setdefault(value, len(seen)))
            except ValueError as error:
                raise UserError(f"{self.origin}:{number}: {error}. Correct the line.") from error
        coded = [Coded(list(seen), np.asarray(index)) for seen, index in zip(values, indices, strict=True)]
        return coded, np.asarray(scores)

    def _rows(self) -> delimited.Rows:
        """Files that were joined end to end repeat their header."""
        with _lines(self.file, self.origin) as file:
            above = list(islice(file, self.skip))
            headers = [cells for _, cells in split(above[-1:], self.delimiter)]
            for number, cells in split(file, self.delimiter):
                comment = _is_comment(cells[0]) and not (self.layout.header and any(cells[1:]))
                if cells not in headers and not comment:
                    yield self.skip + number, cells


@contextmanager
def opened(path: Path, scored: bool) -> Iterator[TrialText]:
    """A score file or, if not `scored`, a trial list. It may be a pipe, gzipped, or a tarball's only file."""
    with TemporaryDirectory(prefix="sessvar-") as folder:
        file = _unpacked(path, Path(folder))
        with _lines(file, path) as text:
            head = list(islice(text, delimited.HEADER_WITHIN))
        yield _with_header(path, file, head, scored) or _without_header(path, file, head, scored)


def _with_header(path: Path, file: Path, head: Sequence[str], scored: bool) -> TrialText | None:
    for number, line in enumerate(head, 1):
        for delimiter in DELIMITERS:
            cells = cells_of(line.lstrip("# "), delimiter)
            header = [delimited.column_name(cell) for cell in cells]
            if not (layout := layouts.of_header(header, scored)):
                continue
            _, below = next(delimited.words(head[number:]), (0, []))
            is_title = delimiter == SPACES and not (len(below) == len(cells) and layout.could_be_trial(below))
            if is_title or any(map(layouts.FRACTION.fullmatch, cells)):
                continue  # a title or a trial, whose words happen to be names of columns
            for name in {name for name in header if name and header.count(name) > 1}:
                raise UserError(f"{path} has two columns named '{name}'. Remove one.")
            if unused := layout.unused():
                log.info(
                    f"{path}: columns not used: {', '.join(unused)}. Start a name with probe_ or bio_ref_ to keep it."
                )
            return TrialText(path, file, layout, delimiter, number)
    return None


def _without_header(path: Path, file: Path, head: Sequence[str], scored: bool) -> TrialText:
    sample = _sample(file)
    readings = []
    for delimiter in DELIMITERS:
        rows = [cells for line in sample if not _is_comment(line) and (cells := cells_of(line, delimiter))]
        if fitting := layouts.of_content(rows, scored):
            readings.append((sum(len(row) == fitting[0].width for row in rows), delimiter, fitting))
    if not readings:
        known = "".join(f"\n  {names}" for names in (layouts.SCORES if scored else layouts.KEYS))
        raise UserError(
            f"{path} is not a {'score file' if scored else 'trial list'} in a known layout. Add a first line that "
            f"names its columns, as in '{_as_header((layouts.SCORES[4] if scored else layouts.KEYS[0]).split())}', "
            f"or use one of these orders:{known}"
        )
    _, delimiter, (layout, *others) = max(readings, key=lambda reading: reading[0])
    if others:
        choices = " or ".join(f"'{_as_header(one.roles)}'" for one in (layout, *others))
        raise UserError(f"The columns of {path} are ambiguous. Add a first line that names them: {choices}.")
    return TrialText(path, file, layout, delimiter, _titles(path, head, delimiter, layout))


def _is_comment(text: str) -> bool:
    return text.startswith("#")


def _as_header(roles: Iterable[str]) -> str:
    return " ".join(f"{role}_id" if role in ("claimed", "true") else role for role in roles)


def _titles(path: Path, head: Sequence[str], delimiter: str, layout: Layout) -> int:
    """How many lines stand above the first trial. They might be broken trials, so they are named."""
    titles: list[str] = []
    for number, line in enumerate(head):
        if _is_comment(line) or not (cells := cells_of(line, delimiter)):
            continue
        if layout.could_be_trial(cells):
            for title in titles:
                log.warning(f"{path}: read as '{' '.join(layout.roles)}', without the title or header {title!r}.")
            return number
        titles.append(line.strip())
    return 0


def _sample(file: Path) -> list[str]:
    """Whole lines from all over the file, since one that is sorted by label or by person starts with only one."""
    size = file.stat().st_size
    with file.open("rb") as data:
        if size <= 2 * SAMPLE_PLACES * SAMPLE_BYTES:
            lines = data.read().splitlines()
        else:
            lines = []
            for place in np.linspace(0, size - SAMPLE_BYTES, SAMPLE_PLACES, dtype=int):
                data.seek(place)
                lines += data.read(SAMPLE_BYTES).splitlines()[1:-1]
    return [line.decode("utf-8-sig", "replace") for line in lines]


def split(lines: Iterable[str], delimiter: str) -> delimited.Rows:
    return delimited.words(lines) if delimiter == SPACES else delimited.rows(lines, delimiter)


def cells_of(line: str, delimiter: str) -> list[str]:
    """Of one line, which may not have this delimiter at all."""
    try:
        return next((cells for _, cells in split([line], delimiter)), [])
    except csv.Error:
        return []


@contextmanager
def _lines(file: Path, origin: Path) -> Iterator[IO[str]]:
    with delimited.decoding(origin), file.open(encoding="utf-8-sig", newline="") as text:
        yield text


def _unpacked(path: Path, folder: Path) -> Path:
    """The text as a plain file, which can be read more than once."""
    given, plain = path, folder / "plain"
    if not path.is_file():
        with path.open("rb") as pipe:
            given = _copy(pipe, folder / "piped")
    try:
        if tarfile.is_tarfile(given):
            with tarfile.open(given) as archive:
                members = [member for member in archive if member.isfile()]
                if len(members) != 1 or not (member := archive.extractfile(members[0])):
                    raise UserError(f"{path} holds {len(members)} files, not one. Unpack the one that you mean.")
                return _copy(member, plain)
        if path.suffix.lower() == ".gz":
            with gzip.open(given) as compressed:
                return _copy(compressed, plain)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is a damaged archive: {error}. Copy it again.") from error
    return given


def _copy(source: IO[bytes] | gzip.GzipFile, path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(source, file)
    return path
