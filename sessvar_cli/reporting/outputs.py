"""Pictures, and the folder of a report's parts, written so that they replace only their own kind."""

import re
from collections.abc import Mapping
from pathlib import Path

from sessvar_cli.errors import UserError
from sessvar_cli.reporting import records
from sessvar_cli.reporting.records import Writer
from sessvar_cli.workspace.publish import publishing, refuse_to_overwrite

MARK = "Drawn by sessvar: "  # in a picture's metadata, followed by what it shows
PAGE = re.compile(rb"<!doctype html>.*: verification results</title>", re.DOTALL)
PART = re.compile(r"(table|figure)-\d\d+-[a-z0-9-]*\.(csv|tex|pdf|png)")
HEAD = 4096  # bytes at the ends of a file, within which its mark lies


def check_picture(path: Path, kind: str) -> None:
    """Before the work: stop unless the path is free, or holds an earlier picture of this kind."""
    refuse_to_overwrite(path, lambda path: (MARK + kind).encode() in _ends(path))


def check_report(page: Path) -> Path:
    """The same for a page. Returns the folder of its parts."""
    if page.is_dir():
        raise UserError(f"{page} is a folder. Give --output the name of a page, such as report.html.")
    refuse_to_overwrite(page, lambda path: bool(PAGE.match(_ends(path))))
    folder = page.with_name(f"{page.stem}-parts")
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and the report's parts need a folder there. Choose another --output.")
    return folder


def write(path: Path, content: bytes) -> None:
    with publishing(path) as temporary:
        temporary.write_bytes(content)


def write_report(page: Path, html: str, parts: Mapping[str, Writer]) -> Path:
    """The page goes last. An earlier report's unedited parts are removed, and any other file in their folder stays."""
    folder = check_report(page)
    records.publish({folder / name: writer for name, writer in parts.items()})
    for path in records.written_in(folder):
        if path.name not in parts and PART.fullmatch(path.name) and records.unedited(path):
            path.unlink()
    write(page, html.encode(errors="replace"))
    return folder


def _ends(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(HEAD)
        file.seek(max(0, path.stat().st_size - 16 * HEAD))  # a PDF's metadata comes before its table of objects
        return start + file.read()
