"""The protocols of known face databases, built from the names of their files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path

import yaml

from sessvar_cli.errors import UserError, suggest
from sessvar_cli.formats import delimited
from sessvar_cli.frontend.crop import Eyes
from sessvar_cli.protocols import speech_sets
from sessvar_cli.protocols.lists import MODELS, PROBES, T_MODELS, TRAIN, Z_PROBES, Entry, Lists, Pair
from sessvar_cli.protocols.locating import SUFFIXES, scan, without_suffix

UBM_SUBSET = "train/ubm_twothirds"
MUCT_LANDMARKS = "muct76-opencv.csv"


class Database:
    """A folder of images, and the identity splits of `protocols/NAME.yaml`."""

    def __init__(self, name: str, data: Path) -> None:
        self.name, self.data, self.lists = name, data, Lists()
        self.people = yaml.safe_load(files("sessvar_protocols").joinpath(f"{name}.yaml").read_bytes())
        self._sets = {person: part for part in ("train", "dev", "eval") for person in self.people[part]}

    def images(self, pattern: str) -> Iterator[tuple[str, re.Match[str], str]]:
        """The path, the match and the set of each image of the protocol's people whose name fits."""
        for path in scan(self.data, SUFFIXES["face"]):
            match = re.search(f"(?:^|/){pattern}$", without_suffix(path).lower())
            if match and (part := self._sets.get(int(match["id"]))):
                yield path, match, part

    def add(
        self, name: str, path: str, subject: str, template: str = "", eyes: Eyes | None = None, **extra: str
    ) -> None:
        self.lists.add(name, Entry(path, subject, template, eyes, extra, origin=str(self.data / path)))


def generate(name: str, data: Path) -> Lists:
    if name in speech_sets.RULES:
        return speech_sets.RULES[name](data)
    if name not in RULES:
        raise UserError(f"There is no database '{name}'. {suggest(name, [*RULES, *speech_sets.RULES])}")
    database = Database(name, data)
    RULES[name](database)
    for needed in (TRAIN, f"dev/{MODELS}", f"dev/{PROBES}", f"eval/{MODELS}", f"eval/{PROBES}"):
        if needed not in database.lists.entries:
            raise UserError(
                f"{data} has no {name} images for {needed}. Point it at the folder that holds files like "
                f"{database.people['example']}."
            )
    if database.people.get("complete"):
        present = {int(entry.subject) for entries in database.lists.entries.values() for entry in entries}
        if absent := sorted({p for part in ("train", "dev", "eval") for p in database.people[part]} - present):
            raise UserError(f"{data} lacks the people {', '.join(map(str, absent))} of {name}. Complete the copy.")
    return database.lists


def _role(part: str, enrols: bool) -> str:
    return TRAIN if part == "train" else f"{part}/{MODELS if enrols else PROBES}"


def _atnt(db: Database) -> None:
    for path, match, part in db.images(r"s(?P<id>\d+)/(?P<shot>\d+)"):
        db.add(_role(part, match["shot"] == "1"), path, f"s{match['id']}")
    db.lists.take_cohorts_from_other_group()


def _yaleb(db: Database) -> None:
    for path, match, part in db.images(r"yaleb(?P<id>\d+)_p00(?P<light>a(?P<azimuth>[+-]\d+)e(?P<elevation>[+-]\d+))"):
        light = match["light"].upper()
        db.add(_role(part, light == "A+000E+00"), path, f"yaleB{match['id']}", light=light, azimuth=match["azimuth"])
    db.lists.take_cohorts_from_other_group()


def _muct(db: Database) -> None:
    images, eyes = (list(db.images(r"(?P<name>i(?P<id>\d{3})(?P<light>[q-z])(?P<camera>[a-e])-(?P<sex>[fm])\w)")), {})
    if landmarks := next((path for depth in ("", "*/") for path in db.data.glob(depth + MUCT_LANDMARKS)), None):
        with delimited.open_text(landmarks) as file:
            header, rows = delimited.table(file, lambda header: "x36" in header) or ([], iter(()))
            columns = [header.index(column) for column in ("x31", "y31", "x36", "y36") if header]
            eyes = {row[0]: tuple(delimited.number(row[column]) for column in columns) for _, row in rows}
    for path, match, part in images:
        frontal_light = match["light"] in "qtwy"
        if part == "train" or not frontal_light or match["camera"] == "a":
            x0, y0, x1, y1 = eyes.get(match["name"], (0, 0, 0, 0))
            extra = {column: match[column] for column in ("camera", "light", "sex")}
            db.add(_role(part, frontal_light), path, match["id"], "", (x0, y0, x1, y1) if x1 else None, **extra)
    db.lists.take_cohorts_from_other_group()


def _banca(db: Database) -> None:
    for path, match, part in db.images(
        r"(?P<id>\d{4})_(?P<sex>[fm])_(g1|g2|wm)_s(?P<session>\d\d)_(?P<claim>\d{4})_en_[1-5]"
    ):
        person, session, genuine = match["id"], int(match["session"]), match["id"] == match["claim"]
        listed, enrols = without_suffix(path), genuine and session == 1
        if part == "train":
            db.add(TRAIN, listed, person)
        elif enrols or not (genuine and session in (5, 9)):
            condition = ("controlled", "degraded", "adverse")[(session - 1) // 4]
            db.add(_role(part, enrols), listed, person, sex=match["sex"], condition=condition)
            if not enrols:
                db.lists.pairs.setdefault(part, []).append(Pair(match["claim"], listed, str(db.data / path)))
    db.lists.take_cohorts_from_other_group()


def _scface(db: Database) -> None:
    mugshot, surveillance = r"mugshot_frontal_cropped_all/", r"surveillance_cameras_distance_[1-3]/cam_[1-5]/"
    shot = r"(?P<id>\d{3})_(frontal|cam(?P<camera>[1-5])_(?P<distance>[1-3]))"
    for path, match, part in db.images(f"({mugshot}|{surveillance}){shot}"):
        person, enrols = int(match["id"]), not match["camera"]
        extra = {} if enrols else {column: match[column] for column in ("camera", "distance")}
        names = [_role(part, enrols)]
        if part == "train":
            names.append(f"train/{T_MODELS if enrols else Z_PROBES}" if person in db.people["cohort"] else UBM_SUBSET)
        for name in names:
            db.add(name, without_suffix(path), str(person), "", None, **extra)


def _mobio(db: Database) -> None:
    images = list(db.images(r"(?P<sex>[mf])(?P<id>\d{3})_(?P<session>\d\d)_(?P<kind>[prlf])\d\d_i0_0"))
    sessions = defaultdict(set)
    for _, match, _ in images:
        sessions[match["id"]].add(match["session"])
    for path, match, part in images:
        person, listed, session, kind = (str(int(match["id"])), without_suffix(path), match["session"], match["kind"])
        first = session == min(sessions[match["id"]])
        if part == "train" or kind in ("p" if first else "rf"):
            db.add(_role(part, first), listed, person, session=session)
        if part == "train":
            db.add(f"train/{Z_PROBES}" if int(person) in db.people["cohort"] else UBM_SUBSET, listed, person)
        if int(person) in db.people["cohort"] and kind == "p":
            db.add(f"train/{T_MODELS}", listed, person, f"{person}_{session}")


def _multipie(db: Database) -> None:
    for path, match, part in db.images(
        r"multiview/.*/(?P<id>\d{3})_(?P<take>0[1-4]_01|04_02)_051_(?P<shot>0\d|1[0-8])"
    ):
        enrols = match["take"] == "01_01"
        if part == "train" or not enrols or match["shot"] == "00":
            extra = {"session": match["take"][:2], "light": match["shot"]}
            db.add(_role(part, enrols), without_suffix(path), str(int(match["id"])), "", None, **extra)
    db.lists.take_cohorts_from_other_group()


RULES: dict[str, Callable[[Database], None]] = {
    "atnt": _atnt,
    "banca": _banca,
    "mobio-female": _mobio,
    "mobio-male": _mobio,
    "muct": _muct,
    "multipie": _multipie,
    "scface": _scface,
    "yaleb": _yaleb,
}
