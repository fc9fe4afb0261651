"""The config's protocol, checked, with every sample's file found and fingerprinted."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sessvar_cli.config.loading import resolve_system
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.frontend.crop import grey
from sessvar_cli.modalities.face import images
from sessvar_cli.modalities.face.annotations import Annotations
from sessvar_cli.protocols import checks, databases, lists
from sessvar_cli.protocols.lists import Entry, Lists
from sessvar_cli.protocols.locating import SUFFIXES, Locator, require_folder, without_suffix
from sessvar_cli.protocols.protocol import Protocol, Sample, assemble
from sessvar_cli.workspace import digests

SOURCES = "sources.json"
KEYS = ("data", "protocol", "database", "annotations", "modality", "cropped", "skip_unreadable", "cohort", "work")


@dataclass(frozen=True, eq=False)
class Dataset:
    protocol: Protocol
    contents: dict[str, tuple[str, int]]  # each file's digest and size
    problems: list[str]


def load(config: Config) -> Dataset:
    """Faults in the lists are collected, not raised."""
    if config.data is None:
        raise UserError("No data folder is given. Add --data DIR, or 'data:' to the config.")
    require_folder(config.data)
    listed = _lists(config, config.data)
    finder = _SampleFinder(config, config.data, listed.problems)
    if config.cohort.from_other_group:
        listed.take_cohorts_from_other_group()
    protocol = assemble(listed, finder.sample)
    contents = digests.of_files({sample.file for sample in protocol.origins}, config.work / SOURCES)
    problems = listed.problems + finder.summary()
    if not problems:  # otherwise groups are incomplete, and these would mislead
        problems += checks.trials(protocol)
    problems += checks.people(protocol)
    problems += checks.leaks(protocol, lambda sample: (contents[sample.file][0], sample.marks), _blank)
    return Dataset(protocol, contents, problems)


def checked(config: Config) -> Dataset:
    dataset = load(config)
    if dataset.problems:
        raise Problems(dataset.problems)
    return dataset


def identity(config: Config) -> str:
    """Equal for configs that have the same dataset."""
    return digests.of_value([config.keys(*KEYS), _subsets(config)])


def _subsets(config: Config) -> list[str]:
    configs = [config, *(resolve_system(config, name)[1] for name in config.variants)]
    return sorted({one.ubm.subset for one in configs if one.ubm.subset})


def _lists(config: Config, data: Path) -> Lists:
    if config.protocol:
        return lists.read(config.protocol, _subsets(config))
    if config.database:
        return databases.generate(config.database, data)
    raise UserError("No protocol is given. Add --protocol DIR, or make one with: sessvar init DATA -o DIR")


class _SampleFinder:
    def __init__(self, config: Config, data: Path, problems: list[str]) -> None:
        self._data, self._problems = data, problems
        self._locator = Locator(data, SUFFIXES[config.modality])
        self._needs_eyes = config.needs_eyes
        self._annotations = Annotations(config.annotations) if self._needs_eyes and config.annotations else None
        self._lenient, self._features = config.skip_unreadable, config.modality == "features"
        self._found = self._with_eyes = 0
        self._missing: list[str] = []
        self._without_eyes: list[str] = []

    def sample(self, entry: Entry) -> Sample | None:
        try:
            if not (file := self._find(entry.path)):
                self._missing.append(f"{entry.origin}: {entry.path} is not in {self._data}. Correct the path.")
                return None
            self._found += 1
            eyes = self._annotations.eyes(entry.path) if self._annotations else entry.eyes if self._needs_eyes else None
            if eyes:
                self._with_eyes += 1
                images.check_eyes(eyes)
            elif self._needs_eyes:
                self._without_eyes.append(
                    f"{entry.origin}: {entry.path} has no eye positions. Add them, or set skip_unreadable=true."
                )
            return Sample(entry.subject, entry.key or entry.path, "", file, eyes)
        except (LookupError, ValueError) as error:
            self._problems.append(f"{entry.origin}: {entry.path}: {error}.")
            return None

    def _find(self, listed: str) -> str | None:
        """A feature file may stand for the image or recording that the list names."""
        other_kind = self._features and not listed.lower().endswith(SUFFIXES["features"])
        return (other_kind and self._locator.find(without_suffix(listed))) or self._locator.find(listed)

    def summary(self) -> list[str]:
        """The missing files and eyes, as one line where all are missing."""
        if self._missing and not self._found:
            return [f"None of the listed files is in {self._data}. Check --data. The first is {self._missing[0]}"]
        if self._without_eyes and not self._with_eyes:
            return [
                *self._missing,
                "No image has eye positions. Set 'annotations' to your eye files, find the eyes with "
                "'sessvar annotate', or set cropped=true if the images are face crops already.",
            ]
        return self._missing + ([] if self._lenient else self._without_eyes)


def _blank(sample: Sample) -> bool:
    """Whether a file is of one colour, or empty."""
    data = Path(sample.file).read_bytes()
    try:
        return not np.ptp(grey(images.decode(data)))
    except ValueError:
        return not data
