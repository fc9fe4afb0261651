"""Embeddings as a table: an id and numbers in each row. Under a header, a numbered series is the vector."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.formats import ark, delimited, layouts, trial_text

log = logging.getLogger(__name__)

ID_COLUMNS = ("key", "path", "file", "filename", "utt", "utterance", "image", "sample", "id", "name")  # the best first
NUMBERED = re.compile(r"\d+\]?$")  # ends the name of one dimension's column
NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d*[.,]?\d+(e[-+]?\d+)?|nan)", re.IGNORECASE)
KALDI = re.compile(r"\s*\S+\s+\[.*\]\s*")  # a line of a text archive, which often ends in .txt


def read(path: Path) -> Iterable[tuple[str, Array]]:
    with delimited.open_text(path) as file:
        head = list(islice(file, delimited.HEADER_WITHIN))
        if any(map(KALDI.fullmatch, head)):
            return ark.read(path)
        rows = trial_text.split(chain(head, file), _delimiter(head))
        rows = ((number, cells) for number, cells in rows if not cells[0].startswith("#"))
        header: list[str] = []
        for number, cells in rows:
            if _is_vector(cells):
                return _vectors(path, header, cells, chain([(number, cells)], rows))
            header = cells
    raise UserError(f"{path} holds no vectors. Give rows of an id and its numbers.")


def _vectors(path: Path, header: Sequence[str], first: Sequence[str], rows: delimited.Rows) -> list[tuple[str, Array]]:
    key, columns = _columns(path, header, first)
    width = max(key, *columns) + 1
    found = []
    for number, cells in rows:
        try:
            if len(cells) < width or any(cells[max(len(header), width) :]):
                raise ValueError(f"expected {width} columns, not {len(cells)}")
            if not cells[key]:
                raise ValueError("the id is empty")
            found.append((cells[key], _numbers([cells[at] for at in columns])))
        except ValueError as error:
            raise UserError(f"{path}:{number}: {error}. Correct the line.") from error
    if len(header) < width or not any(map(NUMBERED.search, header)):
        _refuse_labels(path, np.array([vector for _, vector in found]), columns)
    return found


def _delimiter(head: Sequence[str]) -> str:
    def vectors_with(delimiter: str) -> int:
        return sum(_is_vector(trial_text.cells_of(line, delimiter)) for line in head)

    return max(trial_text.DELIMITERS, key=vectors_with)


def _is_vector(cells: Sequence[str]) -> bool:
    """Mostly numbers, and not those that count the columns, as pandas's header does."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    counts = any(numbers == [str(n) for n in range(start, start + len(numbers))] for start in (0, 1))
    return len(numbers) >= max(2, sum(map(bool, cells)) / 2) and not counts


def _columns(path: Path, header: Sequence[str], row: Sequence[str]) -> tuple[int, list[int]]:
    """The column of the id, and those of the vector."""
    filled = [at for at, cell in enumerate(row) if cell]
    is_header = len(header) > filled[-1] and sum(map(bool, header)) > 1
    names = [delimited.column_name(name) for name in header] if is_header else []
    key = next((names.index(name) for name in ID_COLUMNS if name in names), filled[0])
    if layouts.FRACTION.fullmatch(row[key]):
        raise UserError(f"{path} has no ids. Start each row with its sample's path or key.")
    if header and not is_header:
        log.warning(f"{path}: the lines down to {' '.join(header)[:60]!r} are taken for a title.")
    if columns := _series(path, {at: name for at, name in enumerate(names) if at != key}):
        if others := [name for at, name in enumerate(names) if name and at not in (key, *columns)]:
            log.info(f"{path}: the vectors are {len(columns)} numbered columns, without {', '.join(others)}.")
        return key, columns
    return key, [at for at in range(filled[0], filled[-1] + 1) if at != key and (not names or names[at])]


def _series(path: Path, names: Mapping[int, str]) -> list[int]:
    """The columns that differ only in their number, as emb_0 and emb_1 do, and far outnumber any such others."""
    by_stem = defaultdict(list)
    for at, name in names.items():
        if number := NUMBERED.search(name):
            by_stem[name[: number.start()]].append(at)
    longest, *others = sorted(by_stem.values(), key=len, reverse=True) or [[]]
    if others and len(longest) < 2 * len(others[0]) + 1:
        raise UserError(
            f"{path}: the vector could be the columns like {names[longest[0]]} or those like {names[others[0][0]]}. "
            "Name its columns alike, as in v0, v1 and v2, and remove the others."
        )
    return longest


def _numbers(cells: Sequence[str]) -> Array:
    try:
        return np.array(cells, np.float64)
    except ValueError:  # decimal commas, or a fault to name
        return np.array([delimited.number(cell) for cell in cells])


def _refuse_labels(path: Path, values: Array, columns: Sequence[int]) -> None:
    """A person's number, taken for a dimension, would give away the answer."""
    whole = (values == values.round()).all(axis=0) & (values.std(axis=0) > 0)
    for at in (0, -1):
        if whole[at] and whole.mean() < 0.25:
            raise UserError(
                f"{path}: column {columns[at] + 1} holds only whole numbers, so it may be a label. Remove it, or add "
                "a header in which only the names of the vector's columns end in a number."
            )
