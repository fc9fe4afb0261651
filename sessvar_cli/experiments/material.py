"""What `init` is given: samples of one modality, or embeddings."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sessvar_cli import registry
from sessvar_cli.config.schema import Config
from sessvar_cli.config.syntax import Tree
from sessvar_cli.errors import Problems, UserError, suggest
from sessvar_cli.experiments import checking, dataset
from sessvar_cli.formats import delimited, vectors
from sessvar_cli.formats.onnx_network import OnnxNetwork
from sessvar_cli.formats.vector_table import ID_COLUMNS, NUMBERED
from sessvar_cli.modalities.modality import Modality
from sessvar_cli.protocols import collecting, kaldi, lists, parts
from sessvar_cli.protocols.collecting import first_folder
from sessvar_cli.protocols.lists import TRAIN, Entry, Lists
from sessvar_cli.protocols.locating import Locator, known_suffixes, suffix_of, without_suffix
from sessvar_cli.systems.conventions import CONVENTIONS
from sessvar_cli.workspace import digests, downloads
from sessvar_cli.workspace.executors import open_executor

NUMBER = re.compile(r"(?:^|(?<=[\s,;|]))-?\d[\d.e+-]*(?=[\s,;|]|$)")  # as a whole cell
MAX_OTHER_NUMBERS = 5  # in a row of a list of files: a person and two eyes
KALDI_VECTORS = ("xvector.scp", "ivector.scp", "embedding.scp")


class Screening(NamedTuple):
    """By the samples' ids."""

    faults: dict[str, str]  # why a sample cannot be used
    originals: dict[str, str]  # what a sample is a copy of


class Network(NamedTuple):
    keys: Tree
    pending: str  # what the user must still do before it can run


class Material(ABC):
    data: Path
    entries: list[Entry]
    people_known: bool  # from a list, and not only guessed from folders
    own_trials: Path | None = None  # of a Kaldi data folder
    marked = False

    @abstractmethod
    def recipe(self) -> Tree:
        """The keys of a config that say what to run, and on what."""

    def network(self, model: str, convention: str | None) -> Network:
        raise UserError(f"{self.data} holds vectors already. Leave out --pretrained.")

    @abstractmethod
    def screen(self, entries: Sequence[Entry], config: Config, jobs: int | None) -> Screening: ...


def examine(source: Path, modality: str | None) -> Material:
    if (archive := _archive(source)) is not None:
        return Embeddings(archive)
    samples = Samples(source, modality)
    if samples.modality.stands_in and vectors.holds_vectors(samples.data):
        return Embeddings(samples.data, samples)
    return samples


class Samples(Material):
    def __init__(self, source: Path, modality: str | None) -> None:
        suffixes = registry.modality(modality).suffixes if modality else known_suffixes()
        self.data, self.entries = collecting.collect(source, suffixes)
        self.modality = registry.modality(modality) if modality else _modality_of(self.entries)
        if self.modality.has_parts:
            self.entries = list(map(parts.interpreter(self.entries), self.entries))
        self.marked = self.modality.marked
        is_kaldi = (source / "wav.scp").is_file()
        self.people_known = is_kaldi or source.is_file()
        if is_kaldi and (source / "trials").is_file():
            self.own_trials = source / "trials"

    def recipe(self) -> Tree:
        return {**self.modality.recipe, "data": self.data.resolve()}

    def network(self, model: str, convention: str | None) -> Network:
        if not self.modality.pretrained_recipe:
            return super().network(model, convention)
        possible = [name for name, one in CONVENTIONS.items() if one.modality == self.modality.name]
        named = [name for name in downloads.NETWORKS if name in possible]
        if model.lower() in named:
            model = model.lower()
            fitting = [model]
        elif Path(model).is_file():
            fitting = _fitting(Path(model), possible)
        else:
            raise UserError(
                f"{model} is neither a file nor a model for {self.modality.plural}. {suggest(model, named)}"
            )
        if convention and convention.lower() not in fitting:
            raise UserError(f"{model} does not take the input '{convention}'. {suggest(convention, fitting)}")
        fitting = [convention.lower()] if convention else fitting
        section: Tree = {"model": model}
        pending = ""
        if model in named:
            try:
                downloads.NETWORKS[model].path()
            except UserError as error:
                pending = str(error)
        else:
            section = {"model": Path(model).resolve(), "input": fitting[0] if len(fitting) == 1 else None}
            if len(fitting) > 1:
                pending = f"{model} could take the input {' or '.join(fitting)}. Set pretrained.input in the config."
        return Network({"extends": self.modality.pretrained_recipe, "pretrained": section}, pending)

    def screen(self, entries: Sequence[Entry], config: Config, jobs: int | None) -> Screening:
        config = config.model_copy(update={"skip_unreadable": True})
        data = dataset.of_lists(config, Lists({TRAIN: list(entries)}))
        if data.problems:
            raise Problems(data.problems)
        with open_executor(jobs) as executor:
            faults = checking.unusable(config, data, executor)
        return Screening(
            {sample.id: reason for sample, reason in faults.items()},
            {copy.id: original.id for copy, original in data.originals.items()},
        )


class Embeddings(Material):
    def __init__(self, path: Path, files: Samples | None = None) -> None:
        """`files` are those of a folder of vectors."""
        found = vectors.read(path)
        self.data = path
        self._vectors = dict(zip(found.ids, found.values, strict=True))
        if files:
            self.entries = files.entries
            self.people_known = files.people_known
            return
        rows = _people_of_vectors(path)
        self.people_known = bool(rows)
        self.entries = []
        for name in found.ids:
            entry = rows.get(name, Entry(name, "")) if rows else Entry(name, first_folder(name))
            self.entries.append(entry._replace(key=name, origin=f"{path}: {name}"))
        if (path.parent / "utt2spk").is_file() and (path.parent / "trials").is_file():
            self.own_trials = path.parent / "trials"

    def recipe(self) -> Tree:
        variant = {"system": "embeddings", "embeddings": self.data.resolve()}
        return {"systems": ["vectors"], "variants": {"vectors": variant}, "norm": "s"}

    def screen(self, entries: Sequence[Entry], config: Config, jobs: int | None) -> Screening:
        screening = Screening({}, {})
        firsts: dict[str, str] = {}
        for entry in entries:
            vector = self._vectors.get(entry.id, self._vectors.get(without_suffix(entry.id)))
            if vector is None:
                screening.faults[entry.id] = "it has no vector"
            elif (first := firsts.setdefault(digests.of_array(vector), entry.id)) != entry.id:
                screening.originals[entry.id] = first
        return screening


def _fitting(path: Path, conventions: Sequence[str]) -> list[str]:
    try:
        network = OnnxNetwork(path.read_bytes())
    except ValueError as error:
        raise UserError(f"Cannot use {path}: {error}.") from error
    if not (fitting := [name for name in conventions if network.takes(CONVENTIONS[name].shape)]):
        raise UserError(f"{path} takes the shape {network.shape}, which fits none of: {', '.join(conventions)}.")
    return fitting


def _archive(source: Path) -> Path | None:
    """The one file of vectors that the source is, or that a Kaldi folder without recordings holds."""
    if source.is_dir():
        is_kaldi = (source / "utt2spk").is_file() and not (source / "wav.scp").exists()
        return next((source / name for name in KALDI_VECTORS if is_kaldi and (source / name).is_file()), None)
    is_table = source.suffix.lower() in vectors.TABLES
    return source if (_is_table_of_vectors(source) if is_table else vectors.holds_vectors(source)) else None


def _is_table_of_vectors(path: Path) -> bool:
    """A list of files may have numbered columns too, such as landmarks, but its files exist."""
    with delimited.open_text(path) as file:
        head = list(islice(file, delimited.HEADER_WITHIN + 1))
    if not (found := delimited.table(head, lists.is_header)):
        return any(len(NUMBER.findall(line)) > MAX_OTHER_NUMBERS for line in head)
    header, rows = found
    _, first = next(delimited.records(header, rows, str(path), []), ("", {}))
    on_disk = Locator(path.parent, known_suffixes()).find(first.get("path", "").replace("\\", "/"))
    return not on_disk and sum(bool(NUMBERED.search(name)) for name in header) > 1


def _people_of_vectors(path: Path) -> dict[str, Entry]:
    """By id: from a table's own columns, or from a utt2spk beside the file."""
    if path.suffix.lower() in vectors.TABLES and (rows := _people_in_table(path)):
        return rows
    if (path.parent / "utt2spk").is_file():
        return {name: Entry(name, line.value) for name, line in kaldi.read_table(path.parent / "utt2spk").items()}
    return {}


def _people_in_table(path: Path) -> dict[str, Entry]:
    def is_header(names: Sequence[str]) -> bool:
        return not (set(names).isdisjoint(lists.PEOPLE) or set(names).isdisjoint(ID_COLUMNS))

    with delimited.open_text(path) as file:
        if not (found := delimited.table(file, is_header)):
            return {}
        header, rows = found
        key = next(name for name in ID_COLUMNS if name in header)
        person = next(name for name in lists.PEOPLE if name in header)
        conditions = [name for name in header if not NUMBERED.search(name)]
        conditions = [name for name in conditions if name not in (key, person, *lists.OWN_COLUMNS)]
        entries = {}
        for _, row in delimited.records(header, rows, str(path), []):
            extra = {name: row[name] for name in conditions if name in row}
            entries[row.get(key, "")] = Entry(row.get(key, ""), row.get(person, ""), extra=extra)
        return entries


def _modality_of(entries: Sequence[Entry]) -> Modality:
    """By the files' suffixes. Where they have none, it is the config's default."""
    suffixes = {suffix_of(entry.path) for entry in entries}
    found = [modality for modality in registry.modalities() if not suffixes.isdisjoint(modality.suffixes)]
    if len(found) > 1:
        kinds = " and ".join(f"{modality.plural} ({modality.name})" for modality in found)
        raise UserError(f"The data holds {kinds}. Choose with --modality.")
    return found[0] if found else registry.modality(Config().modality)
