"""Sections of tables and plots as one self-contained page, and as separate files beside it."""

import base64
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from sessvar_cli.config import syntax
from sessvar_cli.formats import delimited
from sessvar_cli.reporting import outputs, plots, records
from sessvar_cli.reporting.rendering import Table, as_latex

LIBRARIES = ("sessvar", "numpy", "scipy", "numba", "h5py", "pillow")
THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")


class Plot(NamedTuple):
    name: str
    caption: str
    width: int  # on the page, in pixels
    content: Mapping[str, bytes]  # by format

    @classmethod
    def of(cls, name: str, caption: str, figure: Figure) -> "Plot":
        content = {form: plots.rendered(figure, form) for form in ("pdf", "png")}
        return cls(name, caption, round(100 * figure.get_figwidth()), content)

    @property
    def embedded(self) -> str:
        return base64.b64encode(self.content["png"]).decode()


@dataclass
class Section:
    title: str
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)


def write(path: Path, title: str, sections: Sequence[Section], config: syntax.Tree) -> Path:
    """Returns the folder of CSV, LaTeX, PDF and PNG files."""
    parts: dict[str, records.Writer] = {}
    for number, table in enumerate((table for section in sections for table in section.tables), 1):
        stem = f"table-{number:02}-{_slug(table.title)}"
        parts[f"{stem}.csv"] = partial(_write_csv, table)
        parts[f"{stem}.tex"] = partial(Path.write_bytes, data=as_latex(table).encode(errors="replace"))
    for number, plot in enumerate((plot for section in sections for plot in section.plots), 1):
        for form, content in plot.content.items():
            parts[f"figure-{number:02}-{_slug(plot.name)}.{form}"] = partial(Path.write_bytes, data=content)
    template = jinja2.Template(files(__package__).joinpath("report.html.jinja").read_text("utf-8"), autoescape=True)
    html = template.render(
        title=title,
        date=date.today().isoformat(),
        sections=[section for section in sections if section.tables or section.plots],
        config=syntax.dump(config),
        versions={name: version(name) for name in LIBRARIES} | {"Python": platform.python_version()},
    )
    return outputs.write_report(path, html, parts)


def _write_csv(table: Table, path: Path) -> None:
    """Without thousands separators, which a spreadsheet may take for decimal commas."""
    rows = [[*row[: table.labels], *(THOUSANDS.sub("", cell) for cell in row[table.labels :])] for row in table.rows]
    legible = [[cell.encode(errors="replace").decode() for cell in row] for row in rows]  # a path may not be UTF-8
    delimited.write(path, table.header, legible)


def _slug(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower())[:50].strip("-")
