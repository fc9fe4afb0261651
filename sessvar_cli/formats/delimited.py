"""Delimited text as spreadsheets and editors save it. Every cell stays text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from math import isfinite
from pathlib import Path
from typing import IO

from sessvar_cli.errors import UserError

DELIMITERS = ",;\t|"
FORMULA = re.compile(r"'*([=@\t\r]|[+-](?![\d.]*(e[+-]?\d+)?$))")
HEADER_WITHIN = 30  # lines: a title may stand above the header
Rows = Iterator[tuple[int, list[str]]]  # each with its line number


@contextmanager
def decoding(origin: object) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise UserError(f"{origin} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8').") from error
    except csv.Error as error:
        raise UserError(f"{origin} is not a table: {error}. Check its quotation marks.") from error


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with decoding(path), path.open(encoding="utf-8-sig", newline="") as file:
        yield file


def table(lines: Iterable[str], is_header: Callable[[Sequence[str]], bool]) -> tuple[list[str], Rows] | None:
    """The header, in lower case with underscores, and the rows that are not blank. None without a header."""
    lines = iter(lines)
    for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [column_name(cell) for cell in cells]
            if is_header(header):
                return header, rows(lines, delimiter, number)
    return None


def rows(lines: Iterable[str], delimiter: str, above: int = 0) -> Rows:
    """The rows that are not blank, of lines that have `above` others before them."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    return ((above + reader.line_num, cells) for cells in map(_cleaned, reader) if any(cells))


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def records(
    header: Sequence[str], rows: Rows, origin: str, problems: list[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its filled cells by column."""
    for name in {name for name in header if name and header.count(name) > 1}:
        raise UserError(f"{origin} has two columns named '{name}'. Remove one.")
    for number, cells in rows:
        if any(cells[len(header) :]):
            problems.append(f"{origin}:{number}: more cells than the header has. Quote cells that hold a separator.")
            continue
        named = dict(zip(header, cells, strict=False))
        if "" in cells or "" in named:
            named = {name: cell for name, cell in named.items() if name and cell}
        yield f"{origin}:{number}", named


def words(lines: Iterable[str]) -> Rows:
    """The whitespace-separated words of each line that is neither blank nor a # comment."""
    return ((n, cells) for n, line in enumerate(lines, 1) if (cells := line.split()) and cells[0][0] != "#")


def number(text: str) -> float:
    """A finite number, with a decimal point or a decimal comma. ValueError says what is wrong."""
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", "?"))
    except ValueError:
        raise ValueError(f"'{text}' is not a number") from None
    if not isfinite(value):
        raise ValueError(f"'{text}' is not a finite number")
    return value


def coordinate(text: str) -> float:
    if re.fullmatch(r"[1-9],\d{3}", text):
        raise ValueError(f"'{text}' could be about {text[0]} or about {text[0]}000")
    return number(text)


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `table` removes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = ([as_text(c) if isinstance(c, str) else c for c in row] for row in chain([header], rows))
        csv.writer(file, lineterminator="\n").writerows(lines)


def as_text(cell: str) -> str:
    return f"'{cell}" if cell[:1] in "=+-@'\t\r" and FORMULA.match(cell) else cell


def _cleaned(row: list[str]) -> list[str]:
    cells = list(map(str.strip, row))
    return [c[1:] if c[:1] == "'" and FORMULA.match(c) else c for c in cells] if "'" in "".join(row) else cells
