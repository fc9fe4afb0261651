"""A list of pairs to verify: two paths on each line, the one to enrol and the probe."""

from pathlib import Path

from sessvar_cli.errors import Problems, UserError
from sessvar_cli.formats import delimited

HEADER = ("enroll", "probe")
LAYOUT = f"Give two paths on each line, or a table with the columns {' and '.join(HEADER)}."


def read(path: Path) -> list[tuple[str, str]]:
    """As they are written."""
    problems: list[str] = []
    with delimited.open_text(path) as file:
        lines = file.readlines()
        if table := delimited.table(lines, lambda header: set(HEADER) <= set(header)):
            records = delimited.records(*table, str(path), problems)
            rows = [(place, [cells[name] for name in HEADER if name in cells]) for place, cells in records]
        else:
            rows = [(f"{path}:{number}", list(filter(None, cells))) for number, cells in _without_header(lines)]
    problems += [f"{place}: this is not a pair of paths." for place, cells in rows if len(cells) != 2]
    if problems:
        raise Problems(problems, LAYOUT)
    if not rows:
        raise UserError(f"{path} lists no pairs. {LAYOUT}")
    return [(enrol, probe) for _, (enrol, probe) in rows]


def located(listed: str, pairs: Path) -> Path:
    """Paths start from the list's folder."""
    return pairs.parent / listed.replace("\\", "/")


def _without_header(lines: list[str]) -> delimited.Rows:
    filled = [line for line in lines if line.strip()]
    for delimiter in delimited.DELIMITERS:
        if all(delimiter in line for line in filled):
            return delimited.rows(lines, delimiter)
    return delimited.words(lines)
