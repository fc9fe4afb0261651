"""A user's own samples: a folder for each person, a Kaldi data folder, or a CSV of paths and people."""

import logging
from collections.abc import Collection, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from sessvar_cli.arrays import Marks
from sessvar_cli.errors import Problems, UserError, some
from sessvar_cli.formats import delimited
from sessvar_cli.formats.identifiers import near_twins
from sessvar_cli.protocols import kaldi, locating, parts
from sessvar_cli.protocols.lists import Entry, read_entries

log = logging.getLogger(__name__)


class GalleryFile(NamedTuple):
    path: Path
    marks: Marks | None


def collect(source: Path, suffixes: Collection[str]) -> tuple[Path, list[Entry]]:
    """The data folder and its samples. A file that is in no person's folder has an empty subject."""
    if (source / "wav.scp").is_file():
        return kaldi.read_folder(source)
    if source.is_file():
        problems: list[str] = []
        with delimited.open_text(source) as file:
            entries = read_entries(file, str(source), problems)
        if problems:
            raise Problems(problems)
        return source.parent, entries
    paths, others = locating.scan(source, suffixes)
    if others:
        _report_skipped(source, others)
    return source, [Entry(path, first_folder(path), origin=str(source / path)) for path in paths]


def gallery(source: Path, suffixes: Collection[str], has_parts: bool = False) -> dict[str, list[GalleryFile]]:
    """Each person's files. In a folder, a file that is in no person's folder is a person of its own."""
    data, entries = collect(source, suffixes)
    if not entries:
        raise UserError(f"The gallery {source} holds no samples. Check the path.")
    if source.is_dir() and data == source:
        _report_merged(entries)
    entries = [entry._replace(subject=entry.subject or locating.without_suffix(entry.path)) for entry in entries]
    refuse_twins(entries)
    if has_parts:
        entries = list(map(parts.interpreter(entries), entries))
    people: dict[str, list[GalleryFile]] = {}
    for entry, path in zip(entries, locate(data, entries, suffixes), strict=True):
        try:
            marks = parts.part_of(entry) if has_parts else entry.eyes
        except ValueError as error:
            raise UserError(f"{entry.origin}: {error}. Correct the row.") from error
        people.setdefault(entry.subject, []).append(GalleryFile(path, marks))
    return people


def first_folder(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""


def refuse_twins(entries: Sequence[Entry]) -> None:
    origins = {entry.subject: entry.origin for entry in reversed(entries)}
    on_disk = {entry.subject for entry in entries if entry.subject in locating.without_suffix(entry.path).split("/")}
    twins = near_twins([entry.subject for entry in entries], literal=on_disk)
    if questions := [f"{origins[person]}: {question}" for person, question in twins]:
        raise Problems(questions)


def locate(data: Path, entries: Sequence[Entry], suffixes: Collection[str]) -> list[Path]:
    locator = locating.Locator(data, suffixes)
    paths, problems = [], []
    for entry in entries:
        try:
            if path := locator.find(entry.path):
                paths.append(Path(path))
            else:
                problems.append(f"{entry.origin}: {entry.path} is not in {data}.")
        except LookupError as error:
            problems.append(f"{entry.origin}: {entry.path} {error}.")
    if problems:
        raise Problems(problems, "Correct the paths.")
    return paths


def _report_merged(entries: Sequence[Entry]) -> None:
    """What is taken for one person, though it may be a group's folder, or two people's files of one name."""
    places: dict[str, set[str]] = {}
    for entry in entries:
        if entry.subject == first_folder(entry.path):
            person = entry.subject or locating.without_suffix(entry.path)
            places.setdefault(person, set()).add(entry.path.rpartition("/")[0] or entry.path)
    if merged := [f"{person} ({some(sorted(own)[:3])})" for person, own in places.items() if len(own) > 1]:
        log.warning("Each of these is taken for one person, with all that is below it or named so: %s.", some(merged))


def _report_skipped(source: Path, paths: Sequence[str]) -> None:
    """The kinds take turns, so that a rare one is named too."""
    kinds: dict[str, list[str]] = {}
    for path in paths:
        kinds.setdefault(locating.suffix_of(path.rpartition("/")[2]) or "other", []).append(path)
    counts = some([f"{len(names):,} {kind}" for kind, names in kinds.items()])
    in_turns = [path for turn in zip_longest(*kinds.values()) for path in turn if path]
    log.warning("Skipped in %s, as no samples (%s): %s.", source, counts, some(in_turns))
