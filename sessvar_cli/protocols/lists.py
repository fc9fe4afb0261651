"""A protocol's lists, in Bob's current CSV, older CSV or .lst layout."""

import io
import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sessvar_cli.errors import UserError
from sessvar_cli.formats import delimited
from sessvar_cli.frontend.crop import Eyes
from sessvar_cli.protocols import containers

log = logging.getLogger(__name__)
GROUPS = ("dev", "eval")
TRAIN = "train/for_background_model"
MODELS = "for_enrolling"
PROBES = "for_probing"
T_MODELS = "for_tnorm"
Z_PROBES = "for_znorm"
MATCHING = "for_matching"
PAIR_COLUMNS = ("enroll_template_id", "probe_template_id")
EYES = ("reye_x", "reye_y", "leye_x", "leye_y")
PART = ("start", "end", "channel")  # of a recording; they are conditions too
SESSION = "session"
PEOPLE = ("subject_id", "reference_id", "person", "subject", "speaker")
OWN_COLUMNS = ("path", "subject_id", "template_id", "key", *EYES)  # any other is a condition
RENAMED = {"train_world": "for_background_model", "for_models": MODELS, "for_probes": PROBES, "for_scores": PROBES}
LST_COLUMNS = {
    "for_models": ("path", "template_id", "subject_id"),
    "for_tnorm": ("path", "template_id", "subject_id"),
    "for_scores": ("path", "compare_reference_id", "reference_id", "subject_id"),
}


class Entry(NamedTuple):
    """One row of a list."""

    path: str
    subject: str
    template: str = ""  # by default, the person for a model and the path for a probe
    eyes: Eyes | None = None
    extra: Mapping[str, str] = {}
    key: str = ""
    origin: str = ""  # file and line, for messages

    @property
    def id(self) -> str:
        return self.key or self.path

    @property
    def place(self) -> tuple[object, ...]:
        """Its file, and where in that it lies."""
        return self.path, self.eyes, *map(self.extra.get, PART)


class Pair(NamedTuple):
    model: str
    probe: str
    origin: str = ""


@dataclass
class Lists:
    entries: dict[str, list[Entry]] = field(default_factory=dict)  # by FOLDER/NAME of the current layout
    pairs: dict[str, list[Pair]] = field(default_factory=dict)  # by group; absent when all meet all
    problems: list[str] = field(default_factory=list)
    folds: dict[str, "Lists"] = field(default_factory=dict)  # a protocol with folds has no entries of its own
    annotations: Path | None = None  # eye positions that came with a database

    def add(self, name: str, *entries: Entry) -> None:
        self.entries.setdefault(name, []).extend(entries)

    def by_fold(self) -> dict[str, "Lists"]:
        """The folds or, under the name "", the protocol itself."""
        return self.folds or {"": self}

    def rows(self) -> Iterator[Entry]:
        """Of every list of every fold."""
        return (entry for fold in self.by_fold().values() for entries in fold.entries.values() for entry in entries)

    def alter(self, change: Callable[[Entry], Entry]) -> None:
        """Replace each of `rows`."""
        for fold in self.by_fold().values():
            fold.entries = {name: list(map(change, entries)) for name, entries in fold.entries.items()}

    def take_cohorts_from_other_group(self) -> None:
        """Eval's models and probes normalise dev, and dev's normalise eval, where no cohort is listed."""
        for group, other in (GROUPS, GROUPS[::-1]):
            for cohort, role in ((T_MODELS, MODELS), (Z_PROBES, PROBES)):
                if f"train/{cohort}" not in self.entries and f"{other}/{role}" in self.entries:
                    self.entries.setdefault(f"{group}/{cohort}", self.entries[f"{other}/{role}"])


def read(source: Path, subsets: Iterable[str] = ()) -> Lists:
    """From a folder or a tarball. `subsets` names further lists to read from train/."""
    wanted = {TRAIN, f"train/{T_MODELS}", f"train/{Z_PROBES}", *(f"train/{name}" for name in subsets)}
    wanted |= {f"{group}/{name}" for group in GROUPS for name in (MODELS, PROBES, T_MODELS, Z_PROBES, MATCHING)}
    found = containers.open_protocol(source)
    folds = {name: _read_fold(source / name, files, wanted) for name, files in found.items()}
    return folds[""] if "" in folds else Lists(folds=folds)


def write(lists: Lists, folder: Path) -> None:
    """In the current CSV layout, to a folder that is empty or missing. The lists appear once all are written."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".tmp", ".", folder if folder.exists() else folder.parent) as scratch:
        staged = Path(scratch, "lists")
        for name, fold in lists.by_fold().items():
            _write_fold(fold, staged / name)
        if folder.exists():  # it may be the current folder, which must not be replaced
            for part in sorted(staged.iterdir(), reverse=True):  # dev last: without it, the rest is no protocol
                part.rename(folder / part.name)
        else:
            staged.rename(folder)


def template_of(name: str, entry: Entry) -> str:
    return entry.template or (entry.subject if name.endswith((MODELS, T_MODELS)) else entry.id)


def is_header(names: Sequence[str]) -> bool:
    return "path" in names and any(name in names for name in PEOPLE)


def read_entries(lines: Iterable[str], origin: str, problems: list[str]) -> list[Entry]:
    """The rows of a CSV of paths and people."""
    if not (found := delimited.table(lines, is_header)):
        raise UserError(f"{origin} has no header with the columns path and subject_id. Add one.")
    return _entries(delimited.records(*found, origin, problems), problems)


def eyes_of(cells: Mapping[str, str]) -> Eyes | None:
    """The four eye columns of a row. ValueError unless all or none are filled."""
    if cells.keys().isdisjoint(EYES):
        return None
    given = [delimited.coordinate(cells[name]) for name in EYES if name in cells]
    if len(given) < len(EYES):
        raise ValueError(f"{next(name for name in EYES if name not in cells)} is missing")
    return given[0], given[1], given[2], given[3]


def _write_fold(lists: Lists, folder: Path) -> None:
    for name, entries in lists.entries.items():
        rows = [_cells(name, entry) for entry in entries]
        header = list(dict.fromkeys(column for row in rows for column in row)) or ["path", "subject_id"]
        delimited.write(folder / f"{name}.csv", header, ([row.get(column, "") for column in header] for row in rows))
    for group, pairs in lists.pairs.items():
        delimited.write(folder / group / f"{MATCHING}.csv", PAIR_COLUMNS, ((one.model, one.probe) for one in pairs))


def _cells(name: str, entry: Entry) -> dict[str, str]:
    cells = {"path": entry.path, "subject_id": entry.subject}
    if name.endswith((MODELS, PROBES, T_MODELS, Z_PROBES)):
        cells["template_id"] = template_of(name, entry)
    if entry.key:
        cells["key"] = entry.key
    if entry.eyes:
        cells |= {column: f"{value:.10g}" for column, value in zip(EYES, entry.eyes, strict=True)}
    return cells | dict(entry.extra)


def _read_fold(source: Path, files: containers.Files, wanted: set[str]) -> Lists:
    lists = Lists()
    seen: dict[str, Path] = {}
    for path, content in files.items():
        folder = path.parent.name.lower().replace("norm", "train")
        stem = path.stem.lower()
        name = f"{folder}/{RENAMED.get(stem, stem)}"
        if name not in wanted or path.suffix.lower() not in containers.LIST_SUFFIXES:
            if folder in GROUPS or stem.startswith("for_"):  # the rest of train/ is for ubm.subset to choose
                log.warning("%s is not read, because no list of a protocol has that name.", path)
            continue
        if seen.setdefault(name, path) != path:
            raise UserError(f"{seen[name]} and {path} are the same list. Keep one of them in the protocol.")
        try:
            with delimited.decoding(path):
                _read_list(lists, name, path, io.StringIO(content().decode("utf-8-sig"), newline=""))
        except UserError as error:
            lists.problems.append(str(error))
    for name in (f"dev/{MODELS}", f"dev/{PROBES}"):
        if name not in seen:
            lists.problems.append(f"{source} has no {name}.csv. Point --protocol at the folder that holds dev/.")
    return lists


def _read_list(lists: Lists, name: str, path: Path, lines: Iterable[str]) -> None:
    group = name.partition("/")[0]
    if name.endswith(MATCHING):
        if not (found := delimited.table(lines, lambda header: set(PAIR_COLUMNS) <= set(header))):
            raise UserError(f"{path} has no header with the columns {' and '.join(PAIR_COLUMNS)}. Add one.")
        model, probe = PAIR_COLUMNS
        rows = delimited.records(*found, str(path), lists.problems)
        lists.pairs[group] = [Pair(row.get(model, ""), row.get(probe, ""), place) for place, row in rows]
        return
    if path.suffix.lower() == ".lst":
        entries = _entries(_lst_records(path, lines, lists.problems), lists.problems)
    else:
        entries = read_entries(lines, str(path), lists.problems)
    if name.endswith((MODELS, T_MODELS)):
        entries = [e._replace(template=e.template or e.extra.get("reference_id", "")) for e in entries]
    if name.endswith(PROBES) and any("compare_reference_id" in e.extra for e in entries):  # a row is a trial
        lists.pairs[group] = [
            Pair(e.extra.get("compare_reference_id", ""), template_of(name, e), e.origin) for e in entries
        ]
        entries = list({(e.place, e.id, e.subject, e.template): e for e in entries}.values())
    lists.entries[name] = entries


def _lst_records(path: Path, lines: Iterable[str], problems: list[str]) -> Iterable[tuple[str, dict[str, str]]]:
    columns = LST_COLUMNS.get(path.stem.lower(), ("path", "subject_id"))
    width = 0
    for number, cells in delimited.words(lines):
        width = width or len(cells)
        if len(cells) != width or not max(2, len(columns) - 1) <= width <= len(columns):
            problems.append(f"{path}:{number}: expected the columns '{' '.join(columns)}', alike on every line.")
        else:  # the person defaults to the last id that is given
            yield f"{path}:{number}", {"subject_id": cells[-1]} | dict(zip(columns, cells, strict=False))


def _entries(records: Iterable[tuple[str, dict[str, str]]], problems: list[str]) -> list[Entry]:
    entries = []
    for origin, cells in records:
        try:
            subject = next((cells[name] for name in PEOPLE if name in cells), "")
            if not subject or "path" not in cells:
                raise ValueError(f"the {'path' if subject else 'person'} is empty")
            extra = {k: v for k, v in cells.items() if k not in OWN_COLUMNS}
            path = cells["path"].replace("\\", "/")
            template = cells.get("template_id", "")
            entries.append(Entry(path, subject, template, eyes_of(cells), extra, cells.get("key", ""), origin))
        except ValueError as error:
            problems.append(f"{origin}: {error}. Correct the row.")
    return entries
