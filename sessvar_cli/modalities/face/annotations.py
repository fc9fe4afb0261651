"""Eye positions: a folder with one file for each image, or one table. Layouts are told apart by content."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from sessvar_cli.errors import Problems, UserError
from sessvar_cli.formats import delimited
from sessvar_cli.frontend.crop import Eyes
from sessvar_cli.protocols.lists import EYES, eyes_of
from sessvar_cli.protocols.locating import Locator, fold, without_suffix

SUFFIXES = (".pos", ".json", ".pts", ".txt", ".eye")
COLUMNS = ("path", *EYES)
# CelebA names the eyes as the viewer sees them.
CELEBA = dict(zip(("image_id", "lefteye_x", "lefteye_y", "righteye_x", "righteye_y"), COLUMNS, strict=True))
UNKNOWN = "it is in no known layout"

Point = tuple[float, float]
Row = tuple[str, dict[str, str]]  # its place, and its cells by column


class Annotations:
    """An entry serves one image: a second image that only the same entry fits is an error."""

    def __init__(self, source: Path) -> None:
        if not source.exists():
            raise UserError(
                f"The annotations {source} do not exist. Check the path, make them with "
                "'sessvar annotate', or set cropped=true if the images are face crops already."
            )
        self._files = Locator(source, SUFFIXES) if source.is_dir() else None
        self._rows = {} if self._files else _read_table(source)
        self._table = {without_suffix(name): eyes for name, eyes in self._rows.items()} | self._rows
        self._served: dict[str, str] = {}  # for each entry, the first image that took it

    def eyes(self, listed: str) -> Eyes | None:
        """Of the image at a relative path or, in a table, with its file name. ValueError says what is wrong."""
        file_name = listed.rpartition("/")[2]
        return self._first(listed, [listed] if self._files else [listed, file_name])

    def eyes_by_ending(self, path: Path) -> Eyes | None:
        """Of an image outside any data folder, by the longest ending of its path that has an entry."""
        parts = path.absolute().parts
        return self._first(str(path.resolve()), ("/".join(parts[start:]) for start in range(1, len(parts))))

    def unused_rows(self) -> list[str]:
        """The names in a table that no image has taken so far."""
        return [name for name in self._rows if without_suffix(name) not in self._served]

    def _first(self, image: str, names: Iterable[str]) -> Eyes | None:
        for name in names:
            if entry := self._entry(name):
                self._serve(without_suffix(name), image)
                return _read_file(entry) if self._files else self._table[entry]
        return None

    def _entry(self, name: str) -> str | None:
        """The eye file, or the table's key, for exactly this name."""
        stem = without_suffix(name)
        if self._files is None:
            return next((key for key in (fold(name), fold(stem)) if key in self._table), None)
        try:
            found = map(self._files.find, [stem, *(name + suffix for suffix in SUFFIXES)])
            return next(filter(None, found), None)
        except LookupError as error:
            raise ValueError(f"its eye file {error}") from error

    def _serve(self, entry: str, image: str) -> None:
        first = self._served.setdefault(fold(entry), image)
        if fold(without_suffix(first)) != fold(without_suffix(image)):
            raise ValueError(f"the eyes listed as '{entry}' fit both it and {first}, so list them with their folders")


def parse(text: str) -> Eyes:
    """One image's annotation in the JSON, BioID, iBUG, named, Multi-PIE, Idiap or eye-centre layout."""
    text = text.strip().lower()
    if text.startswith("{"):
        named = json.loads(text)
        return _eyes([_json_point(named["reye"])], [_json_point(named["leye"])])
    rows = [cells for _, cells in delimited.words(text.splitlines())]
    if rows[0][0].startswith("version"):
        return _ibug(rows)
    labelled = {row[0]: row[1:] for row in rows if len(row) == 3}
    if "reye" in labelled:
        return _eyes([_point(labelled["reye"])], [_point(labelled["leye"])])
    if len(rows[0]) == 1:  # Multi-PIE's count of points
        if rows[0][0] not in ("2", "8", "16"):
            raise ValueError("it marks a profile, which has no pair of eyes")
        return _eyes([_point(rows[1])], [_point(rows[2])])
    if labelled:  # Idiap's numbered corners
        return _eyes([_point(labelled["1"]), _point(labelled["5"])], [_point(labelled["6"]), _point(labelled["10"])])
    values = [cell for row in rows for cell in row]
    if len(values) != 4:
        raise ValueError(UNKNOWN)
    right, left = _point(values[:2]), _point(values[2:])
    if text.lstrip("#").split()[:4] == ["lx", "ly", "rx", "ry"]:  # BioID's header
        right, left = left, right
    return _eyes([right], [left])


def _read_file(path: str) -> Eyes:
    try:
        return parse(Path(path).read_text(encoding="utf-8-sig"))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        reason = error if type(error) is ValueError else UNKNOWN
        raise ValueError(f"cannot read {path}: {reason}") from error


def _read_table(path: Path) -> dict[str, Eyes | None]:
    """The eyes by folded name."""
    problems: list[str] = []
    exact: dict[str, Eyes | None] = {}
    for origin, cells in _rows(path, problems):
        name = fold(cells.get("path", "").replace("\\", "/").removeprefix("./"))
        try:
            eyes = eyes_of(cells)
            if exact.setdefault(name, eyes) != eyes:
                raise ValueError(f"{name} has other eye positions above")
        except ValueError as error:
            problems.append(f"{origin}: {error}. Correct the row.")
    if problems:
        raise Problems(problems)
    return exact


def _rows(path: Path, problems: list[str]) -> list[Row]:
    """Of a CSV with our columns or CelebA's, or of a table of words that start with a name and the eyes."""
    with delimited.open_text(path) as file:
        lines = file.readlines()
        if found := delimited.table(lines, lambda header: set(COLUMNS) <= set(_in_our_words(header))):
            header, cells = found
            return list(delimited.records(_in_our_words(header), cells, str(path), problems))
    rows = list(delimited.words(lines))
    for index, (_, words) in enumerate(rows[:2]):  # CelebA's header follows a count, and has no word for the name
        columns = tuple(_in_our_words(words))
        if columns[:4] == COLUMNS[1:] or columns[:5] == COLUMNS:
            del rows[: index + 1]
            break
    first_x = next((words[1] for _, words in rows if len(words) >= len(COLUMNS)), None)
    if first_x is None or first_x[0].isalpha():  # no row of eyes, or another header
        raise UserError(f"The table {path} is in no known layout. Give it the header {','.join(COLUMNS)}.")
    return [(f"{path}:{number}", dict(zip(COLUMNS, words, strict=False))) for number, words in rows]


def _in_our_words(header: Sequence[str]) -> list[str]:
    return list(header) if "path" in header else [CELEBA.get(name, name) for name in header]


def _ibug(rows: Sequence[Sequence[str]]) -> Eyes:
    one_based = [_point(row) for row in rows if len(row) == 2 and ":" not in row[0]]
    if len(one_based) != 68:
        raise ValueError(f"it has {len(one_based)} points, not 68")
    points = [(x - 1, y - 1) for x, y in one_based]
    return _eyes(points[36:42], points[42:48])


def _json_point(values: Sequence[object]) -> Point:
    return delimited.number(str(values[1])), delimited.number(str(values[0]))


def _point(cells: Sequence[str]) -> Point:
    x, y = (delimited.coordinate(cell.rstrip(",")) for cell in cells)
    return x, y


def _eyes(right: Sequence[Point], left: Sequence[Point]) -> Eyes:
    return (*_mean(right), *_mean(left))


def _mean(points: Sequence[Point]) -> Point:
    return sum(x for x, _ in points) / len(points), sum(y for _, y in points) / len(points)
