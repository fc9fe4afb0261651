"""The config's protocol, checked, with every sample's file found and fingerprinted."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sessvar_cli import registry
from sessvar_cli.arrays import Marks
from sessvar_cli.config.loading import resolve_system
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.modalities.face.annotations import Annotations
from sessvar_cli.protocols import checks, copies, databases, lists, parts
from sessvar_cli.protocols.copies import Copies
from sessvar_cli.protocols.lists import Entry, Lists
from sessvar_cli.protocols.locating import Locator, require_folder, suffix_of, without_suffix
from sessvar_cli.protocols.protocol import Protocol, Sample, assemble
from sessvar_cli.stages.shards import Contents, SampleSet
from sessvar_cli.workspace import digests

KEYS = ("data", "protocol", "database", "annotations", "modality", "cropped", "skip_unreadable", "cohort", "work")


@dataclass(frozen=True, eq=False)
class Dataset:
    protocol: Protocol  # with folds, the first
    contents: Contents
    problems: list[str]
    folds: dict[str, Protocol] = field(default_factory=dict)
    originals: dict[Sample, Sample] = field(default_factory=dict)  # of each copy
    sets: dict[Hashable, list[SampleSet]] = field(default_factory=dict)  # kept here for all experiments on it

    @property
    def protocols(self) -> list[Protocol]:
        """Each fold's, or the only one."""
        return list(self.folds.values()) or [self.protocol]

    def lacks_without(self, failed: Collection[str]) -> list[str]:
        """The problems that arise if the samples with these ids cannot be acquired."""
        return [problem for protocol in self.protocols for problem in checks.usable_trials(protocol, failed)]

    def origins(self) -> dict[Sample, str]:
        """The samples of all folds, each with a place that lists it."""
        return {s: origin for one in self.protocols for s, origin in one.origins.items()}


def load(config: Config) -> Dataset:
    """Faults in the lists are collected, not raised."""
    if config.reads_samples:
        _data(config)
    if config.protocol:
        return of_lists(config, lists.read(config.protocol, _subsets(config)))
    if config.database:
        return of_lists(config, databases.generate(config.database, _data(config)))
    raise UserError("No protocol is given. Add --protocol DIR, or make one with: sessvar init DATA -o DIR")


def checked(config: Config) -> Dataset:
    dataset = load(config)
    if dataset.problems:
        raise Problems(dataset.problems)
    return dataset


def of_lists(config: Config, listed: Lists) -> Dataset:
    finder = _FileFinder(config, listed.annotations) if config.reads_samples else _NoFiles()
    if registry.modality(config.modality).has_parts:
        listed.alter(parts.interpreter(listed.rows()))
    protocols = {}
    problems = []
    for name, fold in listed.by_fold().items():
        if config.cohort.from_other_group:
            fold.take_cohorts_from_other_group()
        protocols[name] = assemble(fold, finder.sample)
        problems += fold.problems
    problems += finder.problems()
    complete = not problems  # otherwise counts of trials would mislead
    samples = list(dict.fromkeys(sample for protocol in protocols.values() for sample in protocol.origins))
    contents = finder.contents(dict.fromkeys(sample.file for sample in samples))
    alike = finder.copies(samples, contents)
    eyeless = {sample.id for sample in samples if not sample.marks} if config.needs_eyes else set()
    for name, protocol in protocols.items():
        if complete:
            lacking = list(checks.trials(protocol)) or checks.usable_trials(protocol, eyeless)
            problems += (f"{name}: {problem}" if name else problem for problem in lacking)
        problems += [*checks.people(protocol), *checks.twins(protocol), *copies.leaks(protocol, alike)]
    first = next(iter(protocols.values()))
    return Dataset(first, contents, list(dict.fromkeys(problems)), protocols if listed.folds else {}, alike.originals)


def identity(config: Config) -> str:
    """Equal for configs that have the same dataset."""
    return digests.of_value([config.keys(*KEYS), _subsets(config), config.reads_samples])


def _subsets(config: Config) -> list[str]:
    configs = [config, *(resolve_system(config, name)[1] for name in config.variants)]
    return sorted({one.ubm.subset for one in configs if one.ubm.subset})


def _data(config: Config) -> Path:
    if config.data is None:
        raise UserError("No data folder is given. Add --data DIR, or 'data:' to the config.")
    require_folder(config.data)
    return config.data


class _NoFiles:
    """For systems that know a sample only by its id."""

    def sample(self, entry: Entry) -> Sample | None:
        return Sample(entry.subject, entry.id, "", entry.id, None)

    def problems(self) -> list[str]:
        return []

    def contents(self, files: Collection[str]) -> Contents:
        return {file: (digests.of_value(file), 0) for file in files}

    def copies(self, samples: Iterable[Sample], contents: Contents) -> Copies:
        return Copies()


class _FileFinder:
    """Finds each row's file, and its eyes or its part where they are needed."""

    def __init__(self, config: Config, database_annotations: Path | None) -> None:
        self._config = config
        self._modality = registry.modality(config.modality)
        self._find = cache(Locator(_data(config), self._modality.suffixes).find)
        self._needs_eyes = config.needs_eyes
        source = config.annotations or database_annotations
        self._eyes_of = cache(Annotations(source).eyes) if source and self._needs_eyes else None
        self._any_found = False
        self._any_eyes = False
        self._faults: list[str] = []
        self._missing: list[str] = []
        self._without_eyes: list[str] = []

    def sample(self, entry: Entry) -> Sample | None:
        try:
            if not (file := self._file(entry.path)):
                self._missing.append(f"{entry.origin}: {entry.path} is not in {self._config.data}. Correct the path.")
                return None
            self._any_found = True
            return Sample(entry.subject, entry.id, "", file, self._marks(entry))
        except (LookupError, ValueError) as error:
            self._faults.append(f"{entry.origin}: {entry.path}: {error}.")
            return None

    def problems(self) -> list[str]:
        """Files or eyes that are all missing take one line."""
        if self._missing and not self._any_found:
            return [
                f"None of the listed files is in {self._config.data}. Check --data. The first is {self._missing[0]}"
            ]
        without_eyes = [] if self._config.skip_unreadable else self._without_eyes
        if self._without_eyes and not self._any_eyes:
            without_eyes = [
                "No image has eye positions. Set 'annotations' to your eye files, find the eyes with "
                "'sessvar annotate', or set cropped=true if the images are face crops already."
            ]
        return self._faults + self._missing + without_eyes

    def contents(self, files: Collection[str]) -> Contents:
        return digests.of_sources(files, self._config.work)

    def copies(self, samples: Iterable[Sample], contents: Contents) -> Copies:
        reveals_nothing = cache(self._reveals_nothing)

        def same(first: Sample, later: Sample) -> bool:
            return self._modality.same_place(first.marks, later.marks) and not reveals_nothing(first.file)

        return copies.find(samples, lambda sample: contents[sample.file], same)

    def _file(self, listed: str) -> str | None:
        stands_in = self._modality.stands_in and suffix_of(listed) not in self._modality.suffixes
        return (stands_in and self._find(without_suffix(listed))) or self._find(listed)

    def _marks(self, entry: Entry) -> Marks | None:
        if self._modality.has_parts:
            return parts.part_of(entry)
        return self._eyes(entry) if self._needs_eyes else None

    def _eyes(self, entry: Entry) -> tuple[float, ...] | None:
        if eyes := self._eyes_of(entry.path) if self._eyes_of else entry.eyes:
            self._any_eyes = True
            self._modality.check_marks(eyes)
        else:
            self._without_eyes.append(
                f"{entry.origin}: {entry.path} has no eye positions. Add them, or set skip_unreadable=true."
            )
        return eyes

    def _reveals_nothing(self, file: str) -> bool:
        """Blank frames and broken files are alike without being copies."""
        self._modality.require()
        try:
            return self._modality.is_blank(self._modality.decode(Path(file).read_bytes()))
        except ValueError:
            return True
