"""A protocol's lists, in Bob's current CSV, older CSV or .lst layout."""

import io
import tarfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sessvar_cli.errors import UserError
from sessvar_cli.formats import delimited
from sessvar_cli.frontend.crop import Eyes

GROUPS = ("dev", "eval")
TRAIN, MODELS, PROBES = "train/for_background_model", "for_enrolling", "for_probing"
T_MODELS, Z_PROBES, MATCHING = "for_tnorm", "for_znorm", "for_matching"
EYES = ("reye_x", "reye_y", "leye_x", "leye_y")
PEOPLE = ("subject_id", "reference_id", "person", "subject")
RENAMED = {"train_world": "for_background_model", "for_models": MODELS, "for_probes": PROBES, "for_scores": PROBES}
LST_COLUMNS = {
    "for_models": ("path", "template_id", "subject_id"),
    "for_tnorm": ("path", "template_id", "subject_id"),
    "for_scores": ("path", "compare_reference_id", "reference_id", "subject_id"),
}
MAX_LIST_BYTES = 1 << 31


class Entry(NamedTuple):
    """One row of a list."""

    path: str
    subject: str
    template: str = ""  # by default, the person for a model and the path for a probe
    eyes: Eyes | None = None
    extra: Mapping[str, str] = {}
    key: str = ""
    origin: str = ""  # file and line, for messages


class Pair(NamedTuple):
    model: str
    probe: str
    origin: str = ""


@dataclass
class Lists:
    entries: dict[str, list[Entry]] = field(default_factory=dict)  # by FOLDER/NAME of the current layout
    pairs: dict[str, list[Pair]] = field(default_factory=dict)  # by group; absent when all meet all
    problems: list[str] = field(default_factory=list)

    def add(self, name: str, entry: Entry) -> None:
        self.entries.setdefault(name, []).append(entry)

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
    lists, seen = Lists(), dict[str, Path]()
    for path, content in _members(source).items():
        folder, stem = path.parent.name.lower().replace("norm", "train"), path.stem.lower()
        if (name := f"{folder}/{RENAMED.get(stem, stem)}") not in wanted:
            continue
        if seen.setdefault(name, path) != path:
            raise UserError(f"{seen[name]} and {path} are the same list. Keep one of them in the protocol.")
        try:
            with delimited.decoding(path):
                _read_list(lists, name, path, io.StringIO(content().decode("utf-8-sig"), newline=""))
        except UserError as error:
            lists.problems.append(str(error))
    for name in (TRAIN, f"dev/{MODELS}", f"dev/{PROBES}"):
        if name not in seen:
            lists.problems.append(
                f"{source} has no {name}.csv. Point --protocol at the folder that holds train/ and dev/."
            )
    return lists


def write(lists: Lists, folder: Path) -> None:
    """In the current CSV layout."""
    for name, entries in lists.entries.items():
        rows = []
        for entry in entries:
            row = {"path": entry.path, "subject_id": entry.subject}
            if name.partition("/")[2] in (MODELS, PROBES, T_MODELS, Z_PROBES):
                row["template_id"] = template_of(name, entry)
            rows.append(
                row | {k: f"{v:.10g}" for k, v in zip(EYES, entry.eyes or (), strict=False)} | dict(entry.extra)
            )
        header = list(dict.fromkeys(column for row in rows for column in row))
        delimited.write(folder / f"{name}.csv", header, ([row.get(column, "") for column in header] for row in rows))
    for group, pairs in lists.pairs.items():
        header = ["enroll_template_id", "probe_template_id"]
        delimited.write(folder / group / f"{MATCHING}.csv", header, (pair[:2] for pair in pairs))


def template_of(name: str, entry: Entry) -> str:
    return entry.template or (entry.subject if name.endswith((MODELS, T_MODELS)) else entry.key or entry.path)


def read_entries(lines: Iterable[str], origin: str, problems: list[str]) -> list[Entry]:
    """The rows of a CSV of paths and people."""
    found = delimited.table(lines, lambda header: "path" in header and any(name in header for name in PEOPLE))
    if not found:
        raise UserError(f"{origin} has no header with the columns path and subject_id. Add one.")
    return _entries(delimited.records(*found, origin, problems), problems)


def eyes_of(cells: Mapping[str, str]) -> Eyes | None:
    """The four eye columns of a row. ValueError unless all or none are filled."""
    if not (given := [delimited.coordinate(cells[name]) for name in EYES if name in cells]):
        return None
    if len(given) < len(EYES):
        raise ValueError(f"{next(name for name in EYES if name not in cells)} is missing")
    return given[0], given[1], given[2], given[3]


def _members(source: Path) -> dict[Path, Callable[[], bytes]]:
    if source.is_dir():
        return {path: path.read_bytes for path in sorted(source.glob("*/*")) if path.suffix.lower() in (".csv", ".lst")}
    if not source.is_file() or not tarfile.is_tarfile(source):
        raise UserError(f"The protocol {source} is not a folder or a tarball. Check --protocol.")
    members: dict[Path, Callable[[], bytes]] = {}
    with tarfile.open(source) as archive:
        left = MAX_LIST_BYTES
        for member in archive:
            if (left := left - member.size) < 0:
                raise UserError(f"{source} unpacks to more than 2 GB, the limit. Pack only the lists.")
            if (
                member.isfile()
                and member.name.lower().endswith((".csv", ".lst"))
                and (file := archive.extractfile(member))
            ):
                members[source / member.name.lstrip("/")] = io.BytesIO(file.read()).getvalue
    return members


def _read_list(lists: Lists, name: str, path: Path, lines: Iterable[str]) -> None:
    group = name.partition("/")[0]
    if name.endswith(MATCHING):
        columns = ("enroll_template_id", "probe_template_id")
        if not (found := delimited.table(lines, lambda header: all(column in header for column in columns))):
            raise UserError(f"{path} has no header with the columns {' and '.join(columns)}. Add one.")
        rows = delimited.records(*found, str(path), lists.problems)
        lists.pairs[group] = [Pair(row.get(columns[0], ""), row.get(columns[1], ""), place) for place, row in rows]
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
        entries = list({(e.path, e.subject, e.template, e.eyes): e for e in entries}.values())
    lists.entries[name] = entries


def _lst_records(path: Path, lines: Iterable[str], problems: list[str]) -> Iterable[tuple[str, dict[str, str]]]:
    columns, width = LST_COLUMNS.get(path.stem.lower(), ("path", "subject_id")), 0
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
                raise ValueError("the path or the person is empty")
            extra = {k: v for k, v in cells.items() if k not in ("path", "subject_id", "template_id", "key", *EYES)}
            path, template, key = (cells["path"].replace("\\", "/"), cells.get("template_id", ""), cells.get("key", ""))
            entries.append(Entry(path, subject, template, eyes_of(cells), extra, key, origin))
        except ValueError as error:
            problems.append(f"{origin}: {error}. Correct the row.")
    return entries
