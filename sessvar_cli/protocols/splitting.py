"""A protocol for a user's own collection."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from sessvar_cli.errors import Problems, UserError
from sessvar_cli.formats import delimited
from sessvar_cli.protocols import kaldi
from sessvar_cli.protocols.lists import GROUPS, MODELS, PROBES, T_MODELS, TRAIN, Z_PROBES, Entry, Lists, read_entries
from sessvar_cli.protocols.locating import SUFFIXES, Locator, scan, without_suffix

MIN_PEOPLE = 8  # with two samples: two each for dev and eval, and four to train and to normalise with
MAX_T_MODELS, MAX_Z_PROBES = 200, 500


def collect(source: Path, suffixes: Collection[str], single_files: bool = False) -> tuple[Path, list[Entry]]:
    """The data folder and its samples, from a folder for each person, a Kaldi data folder or a CSV.

    With `single_files`, a file outside the folders is a person of its own.
    """
    if (source / "wav.scp").is_file():
        return kaldi.read_folder(source)
    if source.is_file():
        problems: list[str] = []
        with delimited.open_text(source) as file:
            entries = read_entries(file, str(source), problems)
        if problems:
            raise Problems(problems)
        return source.parent, entries
    paths = scan(source, suffixes)
    if not single_files and (loose := [path for path in paths if "/" not in path]):
        raise UserError(
            f"{source / loose[0]} is in no person's folder. Make one folder for each person, or give a CSV."
        )
    return source, [Entry(path, without_suffix(path).partition("/")[0]) for path in paths]


def modality(entries: Sequence[Entry]) -> str:
    """By the files' extensions; `face` where they have none."""
    found = [name for name, known in SUFFIXES.items() if any(entry.path.lower().endswith(known) for entry in entries)]
    if len(found) > 1:
        raise UserError(f"The data holds files for {' and for '.join(found)}. Choose with --modality.")
    return found[0] if found else "face"


def locate(data: Path, entries: Sequence[Entry], suffixes: Collection[str]) -> list[Path]:
    locator = Locator(data, suffixes)
    try:
        paths = [locator.find(entry.path) for entry in entries]
    except LookupError as error:
        raise UserError(f"A listed file {error}. Give its full name.") from error
    if missing := [
        f"{e.origin}: {e.path} is not in {data}." for e, path in zip(entries, paths, strict=True) if not path
    ]:
        raise Problems(missing, "Correct the paths.")
    return [Path(path) for path in paths if path]


def require_people(entries: Sequence[Entry]) -> int:
    """The number of people who can both enrol and probe, if that is enough."""
    usable = sum(count > 1 for count in Counter(entry.subject for entry in entries).values())
    if usable < MIN_PEOPLE:
        raise UserError(
            f"A protocol needs {MIN_PEOPLE} people with at least two samples each, and there are {usable}. "
            "Give one folder for each person, or a CSV with the columns path and subject_id."
        )
    return usable


def split(entries: Sequence[Entry], rng: np.random.Generator) -> Lists:
    """A quarter of the people each for dev and eval, enrolled on one sample. The rest train and are the cohort."""
    people = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (entry.subject, entry.path)):
        people[entry.subject].append(entry._replace(template=""))
    everyone = list(people.values())
    shuffled = [
        [samples[i] for i in rng.permutation(len(samples))]
        for samples in (everyone[i] for i in rng.permutation(len(everyone)))
    ]
    for samples in shuffled:
        samples.sort(key=lambda entry: entry.eyes is None)  # enrol on one with eyes, where any has them
    shuffled.sort(key=lambda samples: len(samples) < 2)
    lists, size = Lists(), require_people(entries) // 4
    for index, group in enumerate(GROUPS):
        members = shuffled[index * size : (index + 1) * size]
        lists.entries[f"{group}/{MODELS}"] = [samples[0] for samples in members]
        lists.entries[f"{group}/{PROBES}"] = [entry for samples in members for entry in samples[1:]]
    train = shuffled[2 * size :]
    others = [entry for samples in train for entry in samples[1:]]
    lists.entries[TRAIN] = [entry for samples in train for entry in samples]
    lists.entries[f"train/{T_MODELS}"] = [samples[0] for samples in train[:MAX_T_MODELS]]
    lists.entries[f"train/{Z_PROBES}"] = others[:: -(-len(others) // MAX_Z_PROBES)]
    for listed in lists.entries.values():
        listed.sort(key=lambda entry: (entry.subject, entry.path))
    return lists
