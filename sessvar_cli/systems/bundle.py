"""What a packed model holds: one or more systems with their cohorts, and the calibration that joins them."""

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli import registry
from sessvar_cli.arrays import Array, Arrays, by_group, nested
from sessvar_cli.config import locations
from sessvar_cli.config.loading import validate
from sessvar_cli.config.schema import Config, Settings
from sessvar_cli.errors import UserError
from sessvar_cli.models.corpus import Map
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.scoring.calibration import Calibration
from sessvar_cli.scoring.normalisation import FLOOR, Normaliser
from sessvar_cli.systems.base import System, declare
from sessvar_cli.systems.matcher import OUTSIDER, Matcher
from sessvar_cli.workspace import files

log = logging.getLogger(__name__)
PACK = "pack"  # the stage in the header of a packed model


class Bundle:
    """It encodes, enrols, prepares and compares as a system does. A model or a probe is one record of an array."""

    def __init__(self, header: files.Header, arrays: Arrays, each: Map = map) -> None:
        """`each` maps a function over the members, and may do so in parallel."""
        installed_versions(header)
        groups = by_group(arrays)
        self.header = header
        self._each = each
        self.calibration = Calibration(groups["calibration"]["weights"], groups["calibration"]["offset"])
        self.matchers: dict[str, Matcher] = {}
        self._encoders: list[System] = []  # for each member, its own system or an earlier one that encodes alike
        self._scorers: list[str] = []  # for each member, its own number or an earlier one's that differs only in norm
        for number, member in enumerate(header["members"]):
            trained = by_group(groups.get(str(number), {}))
            for name, (lender, its_name) in member.get("borrows", {}).items():
                trained[name] = by_group(groups[str(lender)])[its_name]
            self.matchers[str(number)] = _matcher(header, member, trained)
            self._encoders.append(self.matchers[str(member.get("encoder", number))].system)
            self._scorers.append(str(member.get("scorer", number)))
        self.config = self.matchers["0"].system.config

    @property
    def fields(self) -> tuple[str, ...]:
        members = self.matchers.items()
        return tuple(f"{number}/{name}" for number, one in members for name in (*one.system.fields, "lengths"))

    def represent(self, decoded: Any, sample: Sample) -> Arrays:
        signals: dict[str, Array] = {}  # members that differ only after `preprocess` share its work

        def represent(system: System) -> Arrays:
            if not system.has_front_end:
                return system.represent(decoded, sample)
            front = system.front
            if (key := repr((front.name, front.options, front.preprocess_keys()))) not in signals:
                signals[key] = front.normalise(decoded, sample.marks)
            return system.measured(front.extract(signals[key].copy()))

        encoded = self._by_each_encoder(represent)
        return encoded | {"lengths": encoded["0/lengths"]}

    def blank(self) -> Arrays:
        return self._by_each_encoder(lambda system: system.measured(np.empty(0)))

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        """Where `samples` has `person`, that is each one's number among the cohort's people."""
        own = by_group(samples)
        person = np.full(owner.max() + 1, OUTSIDER)
        np.maximum.at(person, owner, samples.get("person", OUTSIDER))

        def of_member(number: str) -> Arrays:
            return self.matchers[number].enroll(own[number], owner, person)

        return _records(self._joined(self._each(of_member, self.matchers)))

    def prepare(self, samples: Arrays, owner: Array) -> Array:
        own = by_group(samples)

        def of_twins(scorer: str) -> Arrays:
            probes = self.matchers[scorer].system.prepare(own[scorer], owner)
            twins = [number for number, its in zip(self.matchers, self._scorers, strict=True) if its == scorer]
            return _merged(nested(number, self.matchers[number].against_cohort(probes)) for number in twins)

        return _records(_merged(self._each(of_twins, dict.fromkeys(self._scorers))))

    def compare(self, models: Array, probes: Array) -> tuple[Array, Array]:
        """The scores, on the scale of the experiment's, and the natural logarithms of the likelihood ratios."""
        enrolled, prepared = _columns(models), _columns(probes)
        scores = [matcher.compare(enrolled[number], prepared[number]) for number, matcher in self.matchers.items()]
        llrs = self.calibration(np.stack(scores, axis=-1))
        return llrs if self.header["calibrated"] else scores[0], llrs

    def _by_each_encoder(self, encode: Callable[[System], Arrays]) -> Arrays:
        distinct = dict.fromkeys(self._encoders)
        encoded = dict(zip(distinct, self._each(encode, distinct), strict=True))
        return self._joined(encoded[system] for system in self._encoders)

    def _joined(self, parts: Iterable[Arrays]) -> Arrays:
        return _merged(nested(number, part) for number, part in zip(self.matchers, parts, strict=True))


def read(path: Path, names: Iterable[str] | None = None) -> tuple[files.Header, Arrays]:
    if not path.is_file():
        raise UserError(f"The model {path} does not exist. Check the path.")
    header, arrays = files.read(path, names)
    if header.get("stage") != PACK:
        raise UserError(f"{path} is not a packed model. Make one with: sessvar pack CONFIG -o model.h5")
    return header, arrays


def describe(system: System, norm: str) -> dict[str, Any]:
    """A member's entry in the header. Of a path it keeps only the file's name."""
    public = {*Settings.model_fields, *(system.config.model_extra or ()), "modality", "cropped"}
    plug_ins = {*registry.SYSTEMS.plug_ins(), *registry.FRONT_ENDS.plug_ins()}
    public -= plug_ins - {system.name, system.config.front_end}
    settings = locations.changed(system.config.model_dump(mode="json", include=public), lambda path: path.name)
    return {
        "recipe": {"kind": system.name},
        "config": settings,
        "dimensions": system.front.dimensions if system.has_front_end else None,
        "norm": norm,
        "floor": FLOOR,
        "plug-ins": _versions(system.name, system.config),
    }


def installed_versions(header: files.Header) -> dict[str, str]:
    """Of the plug-ins that a model uses, which must be there."""
    versions = {}
    for member in header["members"]:
        for name, packed in member.get("plug-ins", {}).items():
            table = registry.SYSTEMS if name == member["recipe"]["kind"] else registry.FRONT_ENDS
            if name not in table:
                raise UserError(f"This model needs the plug-in '{name}', version {packed}. Install it.")
            versions[f"{name} version"] = version = str(table.version(name))
            if version != packed:
                log.warning(
                    "The model was packed with version %s of '%s', not %s: scores may differ.", packed, name, version
                )
    return versions


def _matcher(header: files.Header, member: Mapping[str, Any], trained: dict[str, Arrays]) -> Matcher:
    """Format 1 as release 0.1.0 wrote it has one normalisation, no floor to its deviation, and keeps tones."""
    kind = member["recipe"]["kind"]
    settings = member["config"]
    config = validate(settings | {"audio": {"drop_tones": False} | settings["audio"]})
    cohort = trained.pop("cohort", {})
    system = declare(kind, config, lambda: member["dimensions"]).load(trained)
    spread = cohort.get("t_spread", np.empty((0, 2)))
    normaliser = Normaliser(member.get("norm", header["norm"]), header["top"], spread, member.get("floor", 0))
    members = {name: cohort.get(name) for name in ("t_models", "z_probes", "t_people", "z_people")}
    return Matcher(system, normaliser, **members, of_site=header.get("adapted", False))


def _versions(kind: str, config: Config) -> dict[str, str]:
    """Of the plug-ins that a system uses."""
    versions = {kind: registry.SYSTEMS.version(kind)}
    if config.front_end:
        versions[config.front_end] = registry.FRONT_ENDS.version(config.front_end)
    return {name: version for name, version in versions.items() if version}


def _merged(groups: Iterable[Arrays]) -> Arrays:
    return {name: array for group in groups for name, array in group.items()}


def _records(columns: Arrays) -> Array:
    """One array with a field for each column. HDF5 allows no slash in a field's name."""
    layout = [(name.replace("/", " "), array.dtype, array.shape[1:]) for name, array in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), layout)
    for (name, *_), array in zip(layout, columns.values(), strict=True):
        records[name] = array
    return records


def _columns(records: Array) -> dict[str, Arrays]:
    return by_group({name.replace(" ", "/"): records[name] for name in records.dtype.names or ()})
