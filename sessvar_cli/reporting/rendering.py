"""A table of text, and its forms for the terminal and for LaTeX."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Row = Mapping[str, Any]
Columns = dict[str, Callable[[Row], str]]  # each heading, and how a row fills its cell

LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # leading columns that hold names; the others hold figures
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, title: str, rows: Iterable[Row], names: Columns, figures: Columns, notes: Sequence[str]) -> "Table":
        columns = [*names.values(), *figures.values()]
        cells = [[column(row) for column in columns] for row in rows]
        header = [heading.strip() for heading in (*names, *figures)]  # a space tells equal headings apart
        return cls(title, header, cells, len(names), notes)


def as_text(table: Table) -> str:
    lines = [table.header, *table.rows] if table.header else table.rows
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = (
        "  ".join(
            cell.ljust(width) if i < table.labels else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        for line in lines
    )
    return "\n".join(
        [*(line.rstrip() for line in aligned), *([""] if table.notes else []), *map(_wrapped, table.notes)]
    )


def as_latex(table: Table) -> str:
    """A tabular that needs the booktabs package."""
    header, *rows = (
        " & ".join(cell.translate(LATEX) for cell in line) + r" \\" for line in [table.header, *table.rows]
    )
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            "",
        ]
    )


def _wrapped(note: str) -> str:
    """Broken only after commas, so that each setting stays whole."""
    return "\n  ".join(line.strip() for line in re.findall(r"(.{1,118}(?:, |$)|.+?(?:, |$))", note))
