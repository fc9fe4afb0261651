"""A list of pairs to verify: two paths on each line, the one to enrol and the probe."""

import csv
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sessvar_cli.errors import Problems, UserError
from sessvar_cli.formats import delimited
from sessvar_cli.protocols.lists import PART
from sessvar_cli.protocols.locating import known_suffixes, suffix_of

log = logging.getLogger(__name__)
HEADER = ("enroll", "probe")
LAYOUT = f"Give two paths on each line, or a table with the columns {' and '.join(HEADER)}."


def read(path: Path) -> list[tuple[str, str]]:
    """As they are written."""
    problems: list[str] = []
    with delimited.open_text(path) as file:
        lines = file.readlines()
        if table := delimited.table(lines, lambda header: set(HEADER) <= set(header)):
            _check_header(path, table[0], lines)
            records = delimited.records(*table, str(path), problems)
            rows = [(place, [cells[name] for name in HEADER if name in cells]) for place, cells in records]
        else:
            rows = list(_without_header(path, lines))
    problems += [f"{place}: this is not a pair of paths." for place, cells in rows if len(cells) != 2]
    if problems:
        raise Problems(problems, LAYOUT)
    if not rows:
        raise UserError(f"{path} lists no pairs. {LAYOUT}")
    return [(enrol, probe) for _, (enrol, probe) in rows]


def located(listed: str, pairs: Path) -> Path:
    """Paths start from the list's folder."""
    return pairs.parent / listed.replace("\\", "/")


def _check_header(path: Path, header: Sequence[str], lines: Sequence[str]) -> None:
    for name in header:
        if name.rpartition("_")[2] in PART:
            raise UserError(f"{path} has the column '{name}', but pairs are of whole files. Save each part as a file.")
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        if set(HEADER) <= set(map(delimited.column_name, cells)):
            return
        if len(cells) > 1 and _is_file(cells[0], path):
            raise UserError(f"{path}:{number} is a pair above the header. Move it below.")


def _without_header(path: Path, lines: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each line's place and cells, without comments and a title."""
    started = False
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        if not cells or (cells[0].startswith("#") and not _is_file(cells[0], path)):
            continue
        started = started or any(suffix_of(cell) in known_suffixes() or _is_file(cell, path) for cell in cells)
        if started:
            yield f"{path}:{number}", cells
        else:
            log.warning("%s:%d names no file, and is taken for a title.", path, number)


def _cells(line: str) -> list[str]:
    """The filled ones, split at whichever separator makes a pair, or else at the first that the line has."""
    present = [delimiter for delimiter in delimited.DELIMITERS if delimiter in line] or [" "]
    splits = (next(csv.reader([line], delimiter=one, skipinitialspace=True), []) for one in present)
    filled = [[cell.strip() for cell in cells if cell.strip()] for cells in splits]
    return next((cells for cells in filled if len(cells) == 2), filled[0])


def _is_file(listed: str, pairs: Path) -> bool:
    return os.path.isfile(located(listed, pairs))  # noqa: PTH113 (Path's raises on a name that is too long)
