"""Trial lists as users have them: LFW's pairs, and every kind of key."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sessvar_cli.errors import UserError
from sessvar_cli.formats import delimited, trial_lists


class Trial(NamedTuple):
    model: str
    probe: str
    genuine: bool


def read_folds(path: Path) -> list[list[Trial]]:
    """The trials of each fold. Only LFW's layout can have several."""
    with delimited.open_text(path) as file:
        rows = delimited.words(re.sub("[,;]", " ", line) for line in file)
        _, first = next(rows, (0, []))
        if 1 <= len(first) <= 2 and all(cell.isdecimal() for cell in first):
            return _lfw_folds(path, [int(cell) for cell in first], rows)
    key = trial_lists.read(path)
    assert key.models.ids is not None and key.probes.ids is not None and key.genuine is not None
    models = [key.models.ids[index] for index in key.models.index.tolist()]
    probes = [key.probes.ids[index] for index in key.probes.index.tolist()]
    return [list(map(Trial, models, probes, key.genuine.tolist()))]


def _lfw_folds(path: Path, sizes: Sequence[int], rows: delimited.Rows) -> list[list[Trial]]:
    """`sizes` is the first line: the number of folds, if there are several, and of pairs of each class in one."""
    trials = []
    for number, cells in rows:
        if len(cells) == 3:
            cells.insert(2, cells[0])
        if len(cells) != 4 or not (cells[1].isdecimal() and cells[3].isdecimal()):
            raise UserError(f"{path}:{number}: expected 'Ann_Lee 1 4' or 'Ann_Lee 1 Bo_Kim 2'. Correct the line.")
        trials.append(Trial(_photo(*cells[:2]), _photo(*cells[2:]), cells[0] == cells[2]))
    folds = sizes[0] if len(sizes) == 2 else 1
    size = 2 * sizes[-1]
    if not trials or len(trials) != folds * size:
        raise UserError(
            f"{path} has {len(trials):,} pairs, and its first line promises {folds * size:,}. Fetch the whole list."
        )
    return [trials[start : start + size] for start in range(0, len(trials), size)]


def _photo(person: str, number: str) -> str:
    return f"{person}/{person}_{int(number):04}.jpg"
