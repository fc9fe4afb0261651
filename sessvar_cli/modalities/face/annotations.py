"""Eye positions: a folder with one file for each image, or one table. Layouts are told apart by content."""

import json
from collections.abc import Sequence
from pathlib import Path

from sessvar_cli.errors import Problems, UserError
from sessvar_cli.formats import delimited
from sessvar_cli.frontend.crop import Eyes
from sessvar_cli.protocols.lists import EYES, eyes_of
from sessvar_cli.protocols.locating import Locator, fold, without_suffix

SUFFIXES = (".pos", ".json", ".pts", ".txt")
Point = Sequence[float]


class Annotations:
    def __init__(self, source: Path) -> None:
        if not source.exists():
            raise UserError(
                f"The annotations {source} do not exist. Check the path, make them with "
                "'sessvar annotate', or set cropped=true if the images are face crops already."
            )
        self._files = Locator(source, SUFFIXES) if source.is_dir() else None
        self._table = {} if self._files else _read_table(source)

    def eyes(self, listed: str, by_name: bool = True) -> Eyes | None:
        """Of the image at a relative path or, in a table, with its file name. ValueError for a bad eye file."""
        stem = without_suffix(listed)
        if self._files is None:
            names = (listed, stem, listed.rpartition("/")[2], stem.rpartition("/")[2])[: 4 if by_name else 2]
            return next((self._table[fold(name)] for name in names if fold(name) in self._table), None)
        try:
            path = self._files.find(stem) or next(filter(None, (self._files.find(listed + s) for s in SUFFIXES)), None)
        except LookupError as error:
            raise ValueError(f"its eye file {error}") from error
        if path is None:
            return None
        try:
            return parse(Path(path).read_text(encoding="utf-8-sig"))
        except (ValueError, KeyError, IndexError, TypeError, RecursionError) as error:
            reason = error if type(error) is ValueError else "it is in no known layout"
            raise ValueError(f"cannot read {path}: {reason}") from error


def parse(text: str) -> Eyes:
    """One image's annotation in the JSON, iBUG, named, Multi-PIE, Idiap or eye-centre layout."""
    if text.lstrip().startswith("{"):
        named = {label.lower(): point for label, point in json.loads(text).items()}
        return _eyes(*([[delimited.number(str(value)) for value in named[eye][1::-1]]] for eye in ("reye", "leye")))
    rows = [cells for _, cells in delimited.words(text.lower().splitlines())]
    if rows[0][0].startswith("version"):
        points = [[value - 1 for value in _point(row)] for row in rows if len(row) == 2 and ":" not in row[0]]
        if len(points) != 68:
            raise ValueError(f"it has {len(points)} points, not 68")
        return _eyes(points[36:42], points[42:48])
    labelled = {row[0]: row[1:] for row in rows if len(row) == 3}
    if "reye" in labelled:
        return _eyes([_point(labelled["reye"])], [_point(labelled["leye"])])
    if len(rows[0]) == 1:
        if rows[0][0] not in ("2", "8", "16"):
            raise ValueError("it marks a profile, which has no pair of eyes")
        return _eyes([_point(rows[1])], [_point(rows[2])])
    if labelled:
        right, left = ([_point(labelled[index]) for index in corners] for corners in (("1", "5"), ("6", "10")))
        return _eyes(right, left)
    if len(values := [cell for row in rows for cell in row]) != 4:
        raise ValueError("it is in no known layout")
    return _eyes([_point(values[:2])], [_point(values[2:])])


def _read_table(path: Path) -> dict[str, Eyes | None]:
    """A CSV with path and eye columns, or SCface's table: a name, then x and y of the right and left eye."""
    problems: list[str] = []
    with delimited.open_text(path) as file:
        lines = file.readlines()
        if found := delimited.table(lines, lambda header: {"path", *EYES} <= set(header)):
            rows = list(delimited.records(*found, str(path), problems))
        else:
            rows = [(f"{path}:{n}", dict(zip(("path", *EYES), row, strict=False))) for n, row in delimited.words(lines)]
    exact: dict[str, Eyes | None] = {}
    for origin, cells in rows:
        try:
            name, eyes = fold(cells.get("path", "").replace("\\", "/")), eyes_of(cells)
            if exact.setdefault(name, eyes) != eyes:
                raise ValueError(f"{name} has other eye positions above")
        except ValueError as error:
            problems.append(f"{origin}: {error}. Correct the row.")
    if problems:
        raise Problems(problems)
    return {without_suffix(name): eyes for name, eyes in exact.items()} | exact


def _point(cells: Sequence[str]) -> Point:
    x, y = (delimited.coordinate(cell.rstrip(",")) for cell in cells)
    return x, y


def _eyes(right: Sequence[Point], left: Sequence[Point]) -> Eyes:
    """The mean of each eye's points."""
    x0, y0, x1, y1 = (sum(point[axis] for point in eye) / len(eye) for eye in (right, left) for axis in (0, 1))
    return x0, y0, x1, y1
