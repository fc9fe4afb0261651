"""The protocols of known face databases, built from the names of their files."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
import yaml

from sessvar_cli import registry
from sessvar_cli.errors import UserError, some
from sessvar_cli.formats import delimited
from sessvar_cli.frontend.crop import Eyes
from sessvar_cli.protocols.lists import GROUPS, MODELS, PROBES, T_MODELS, TRAIN, Z_PROBES, Entry, Lists, Pair
from sessvar_cli.protocols.locating import scan, without_suffix
from sessvar_cli.protocols.pairing import TrialProtocol

log = logging.getLogger(__name__)
UBM_SUBSET = "train/ubm_twothirds"
MAIN_LISTS = (TRAIN, *(f"{group}/{role}" for group in GROUPS for role in (MODELS, PROBES)))
MUCT_LANDMARKS = "muct76-opencv.csv"
LFW_FOLDS = [600] * 10  # pairs


class Database:
    """A folder of images, and the identity splits of `protocols/NAME.yaml`."""

    def __init__(self, name: str, data: Path) -> None:
        self.name = name
        self.data = data
        self.lists = Lists()
        self.facts = yaml.safe_load(files("sessvar_protocols").joinpath(f"{name}.yaml").read_bytes())
        self._sets = {person: part for part in ("train", *GROUPS) for person in self.facts[part]}
        self._present: set[int] = set()
        self._found = 0

    def images(self, pattern: str) -> Iterator[tuple[str, re.Match[str], str]]:
        """The path, the match and the set of each image of the protocol's people whose name fits."""
        for path in _images(self.data):
            match = re.search(f"(?:^|/){pattern}$", without_suffix(path).lower())
            if match and (part := self._sets.get(int(match["id"]))):
                self._present.add(int(match["id"]))
                self._found += 1
                yield path, match, part

    def add(
        self, name: str, path: str, subject: str, template: str = "", eyes: Eyes | None = None, **extra: str
    ) -> None:
        self.lists.add(name, Entry(path, subject, template, eyes, extra, origin=str(self.data / path)))

    def finished(self) -> Lists:
        """An official protocol needs the whole database. Our own protocols work on a part, and say so."""
        for needed in MAIN_LISTS:
            if needed not in self.lists.entries:
                raise UserError(
                    f"{self.data} has no {self.name} images for {needed}. Point it at the folder that holds files "
                    f"like {self.facts['example']}."
                )
        if "official_sizes" in self.facts:
            self._require_whole()
        elif self._found != self.facts["images"]:
            log.warning(
                "%s has %s images of %d people, and a whole %s has %s of %d, so its rates will differ.",
                self.data,
                f"{self._found:,}",
                len(self._present),
                self.name,
                f"{self.facts['images']:,}",
                len(self._sets),
            )
        return self.lists

    def _require_whole(self) -> None:
        if absent := [str(person) for person in sorted(self._sets.keys() - self._present)]:
            raise UserError(f"{self.data} lacks the people {some(absent)} of {self.name}. Complete the copy.")
        for name, official in zip(MAIN_LISTS, self.facts["official_sizes"], strict=True):
            size = len(self.lists.entries[name])
            fault = f"{self.data} has {size:,} images for {name}, and {self.name}'s official list has {official:,}."
            if size < official:
                raise UserError(f"{fault} Complete the copy.")
            if size > official:
                log.warning("%s Its rates are not the official protocol's.", fault)


def _images(data: Path) -> list[str]:
    paths, _ = scan(data, registry.modality("face").suffixes)
    return paths


def _role(part: str, enrols: bool) -> str:
    return TRAIN if part == "train" else f"{part}/{MODELS if enrols else PROBES}"


def _beside(data: Path, name: str) -> Path | None:
    """A file in the data folder, or one level down."""
    return next((path for depth in ("", "*/") for path in sorted(data.glob(depth + name))), None)


def atnt(name: str, data: Path) -> Lists:
    db = Database(name, data)
    for path, match, part in db.images(r"s(?P<id>\d+)/(?P<shot>\d+)"):
        db.add(_role(part, match["shot"] == "1"), path, f"s{match['id']}")
    db.lists.take_cohorts_from_other_group()
    return db.finished()


def yaleb(name: str, data: Path) -> Lists:
    db = Database(name, data)
    for path, match, part in db.images(r"yaleb(?P<id>\d+)_p00(?P<light>a(?P<azimuth>[+-]\d+)e(?P<elevation>[+-]\d+))"):
        light = match["light"].upper()
        db.add(_role(part, light == "A+000E+00"), path, f"yaleB{match['id']}", light=light, azimuth=match["azimuth"])
    db.lists.take_cohorts_from_other_group()
    return db.finished()


def muct(name: str, data: Path) -> Lists:
    db = Database(name, data)
    eyes = _muct_eyes(data)
    for path, match, part in db.images(r"(?P<name>i(?P<id>\d{3})(?P<light>[q-z])(?P<camera>[a-e])-(?P<sex>[fm])\w)"):
        frontal_light = match["light"] in "qtwy"
        if part == "train" or not frontal_light or match["camera"] == "a":
            extra = {column: match[column] for column in ("camera", "light", "sex")}
            db.add(_role(part, frontal_light), path, match["id"], "", eyes.get(match["name"]), **extra)
    db.lists.take_cohorts_from_other_group()
    return db.finished()


def _muct_eyes(data: Path) -> dict[str, Eyes]:
    """Landmarks 31 and 36. One that is hidden lies at 0, 0."""
    eyes: dict[str, Eyes] = {}
    if not (path := _beside(data, MUCT_LANDMARKS)):
        return eyes
    wanted = ("x31", "y31", "x36", "y36")
    with delimited.open_text(path) as file:
        header, rows = delimited.table(file, lambda header: set(wanted) <= set(header)) or ([], iter(()))
        for number, row in rows:
            try:
                x0, y0, x1, y1 = (delimited.number(row[header.index(column)]) for column in wanted)
            except (IndexError, ValueError):
                raise UserError(f"{path}:{number}: the row is cut short or damaged. Fetch the file again.") from None
            if x1:
                eyes[row[0]] = x0, y0, x1, y1
    return eyes


def lfw(name: str, data: Path) -> Lists:
    """The ten folds of pairs.txt. Only the photos that it names are used, so every copy gives the same lists."""
    if not (pairs := _beside(data, "pairs.txt")):
        raise UserError(f"{data} has no pairs.txt. Put LFW's list of ten folds there.")
    entries = [Entry(path, Path(path).parent.name, origin=str(data / path)) for path in _images(data)]
    trials = TrialProtocol(pairs, entries, people_known=True)
    if [len(fold) for fold in trials.folds] != LFW_FOLDS:
        log.warning("%s is not the official list of %s, which has ten folds of 600 pairs.", pairs, name)
    lists = trials.lists(trials.listed, np.random.default_rng(0))
    if (data / "eyes.csv").is_file():
        lists.annotations = data / "eyes.csv"
    return lists


def banca(name: str, data: Path) -> Lists:
    db = Database(name, data)
    for path, match, part in db.images(
        r"(?P<id>\d{4})_(?P<sex>[fm])_(g1|g2|wm)_s(?P<session>\d\d)_(?P<claim>\d{4})_en_[1-5]"
    ):
        listed = without_suffix(path)
        session = int(match["session"])
        genuine = match["id"] == match["claim"]
        enrols = genuine and session == 1
        if part == "train":
            db.add(TRAIN, listed, match["id"])
        elif enrols or not (genuine and session in (5, 9)):
            condition = ("controlled", "degraded", "adverse")[(session - 1) // 4]
            db.add(_role(part, enrols), listed, match["id"], sex=match["sex"], condition=condition)
            if not enrols:
                db.lists.pairs.setdefault(part, []).append(Pair(match["claim"], listed, str(data / path)))
    db.lists.take_cohorts_from_other_group()
    return db.finished()


def scface(name: str, data: Path) -> Lists:
    db = Database(name, data)
    folders = r"(mugshot_frontal_cropped_all|surveillance_cameras_distance_[1-3]/cam_[1-5])"
    shot = r"(?P<id>\d{3})_(frontal|cam(?P<camera>[1-5])_(?P<distance>[1-3]))"
    for path, match, part in db.images(f"{folders}/{shot}"):
        person = int(match["id"])
        enrols = not match["camera"]
        extra = {} if enrols else {column: match[column] for column in ("camera", "distance")}
        roles = [_role(part, enrols)]
        if part == "train":
            roles.append(f"train/{T_MODELS if enrols else Z_PROBES}" if person in db.facts["cohort"] else UBM_SUBSET)
        for role in roles:
            db.add(role, without_suffix(path), str(person), "", None, **extra)
    return db.finished()


def mobio(name: str, data: Path) -> Lists:
    db = Database(name, data)
    images = list(db.images(r"(?P<sex>[mf])(?P<id>\d{3})_(?P<session>\d\d)_(?P<kind>[prlf])\d\d_i0_0"))
    sessions = defaultdict(set)
    for _, match, _ in images:
        sessions[match["id"]].add(match["session"])
    for path, match, part in images:
        listed = without_suffix(path)
        person = str(int(match["id"]))
        in_cohort = int(person) in db.facts["cohort"]
        first = match["session"] == min(sessions[match["id"]])
        if part == "train" or match["kind"] in ("p" if first else "rf"):
            db.add(_role(part, first), listed, person, session=match["session"])
        if part == "train":
            db.add(f"train/{Z_PROBES}" if in_cohort else UBM_SUBSET, listed, person)
        if in_cohort and match["kind"] == "p":
            db.add(f"train/{T_MODELS}", listed, person, f"{person}_{match['session']}")
    return db.finished()


def multipie(name: str, data: Path) -> Lists:
    db = Database(name, data)
    for path, match, part in db.images(
        r"multiview/.*/(?P<id>\d{3})_(?P<take>0[1-4]_01|04_02)_051_(?P<shot>0\d|1[0-8])"
    ):
        enrols = match["take"] == "01_01"
        if part == "train" or not enrols or match["shot"] == "00":
            extra = {"session": match["take"][:2], "light": match["shot"]}
            db.add(_role(part, enrols), without_suffix(path), str(int(match["id"])), "", None, **extra)
    db.lists.take_cohorts_from_other_group()
    return db.finished()
