"""From a user's own data to a protocol and a config that `check` accepts."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli.config import loading, syntax
from sessvar_cli.config.schema import Config, flatten
from sessvar_cli.errors import Problems, UserError, some
from sessvar_cli.experiments import annotating, checking, dataset
from sessvar_cli.experiments.material import Material, Network, Screening
from sessvar_cli.modalities.face.annotations import Annotations
from sessvar_cli.protocols import collecting, lists, splitting
from sessvar_cli.protocols.lists import Entry, Lists
from sessvar_cli.protocols.pairing import TrialProtocol
from sessvar_cli.workspace.publish import write_text

log = logging.getLogger(__name__)
EYES_FILE = "eyes.csv"
SMALLER: dict[str, Sequence[object]] = {  # what is tried, in turn, where the training set is too small for the recipe
    "isv.n_x": ["auto"],
    "jfa.n_x": ["auto"],
    "jfa.n_y": ["auto"],
    "ubm.components": [256, 128, 64, 32, 16, 8, 4, 2],
    "norm": ["s", "none"],
}
COMMENTS = {
    "extends": "The bundled recipe that this file starts from. Any key given below overrides it.",
    "data": "Where the paths in the protocol start. Paths here are relative to this file.",
    "protocol": "Who trains, enrols and probes: CSV files that you may edit.",
    "work": "Where the stages keep what they make.",
    "cropped": "true only if every image is a face crop already. Otherwise eye positions are needed.",
    "annotations": "Eye positions, as 'sessvar annotate' writes them.",
    "skip_unreadable": "true counts a sample that cannot be used as a failure to acquire; false stops the run.",
    "pretrained": "The network: a name or an ONNX file, and the input that a file takes.",
    "seed": "For every random choice in training.",
}


@dataclass(frozen=True)
class Choices:
    """The options of `init`."""

    seed: int
    folds: int | None
    trials: Path | None
    detect: bool
    annotations: Path | None
    cropped: bool
    pretrained: str | None
    pretrained_input: str | None
    jobs: int | None


@dataclass(frozen=True)
class Study:
    lists: Lists
    keys: syntax.Tree  # the content of its config
    config: Config
    data: dataset.Dataset
    pending: str = ""  # what its network still needs

    @property
    def awaits_eyes(self) -> bool:
        return "annotations" in self.keys


def plan(material: Material, choices: Choices, folder: Path) -> Study:
    """Nothing is written."""
    network = material.network(choices.pretrained, choices.pretrained_input) if choices.pretrained else Network({}, "")
    entries = _without_repeats(material.entries)
    if trials := _trials(material, entries, choices):
        entries = trials.listed + trials.others
    else:
        _require_folders(entries)
        splitting.require_people(entries)
    collecting.refuse_twins(entries)
    entries, screening = _screened(material, entries, trials, choices, folder)

    rng = np.random.default_rng(choices.seed)
    if trials:
        trials.leave_out_copies(screening.originals)
        listed = trials.lists(entries, rng)
    else:
        listed = splitting.split(entries, rng, choices.folds or 1)

    keys = material.recipe() | {"protocol": "protocol", "work": "work"}
    keys |= _acquisition_keys(listed, screening, material.marked, choices.cropped) | {"seed": choices.seed}
    if not any(lists.TRAIN in fold.entries for fold in listed.by_fold().values()):
        keys["norm"] = "none"
        if choices.pretrained:
            log.warning("Nobody is left to train our systems, so the config runs the network alone.")
            network.keys["systems"] = ["pretrained"]
    failed = set(screening.faults)
    if network.pending:  # all else can be checked
        study = _checked(listed, keys, _config(keys, folder, entries), failed, recipe="systems" not in network.keys)
        return replace(study, keys=study.keys | network.keys, pending=network.pending)
    keys |= network.keys
    return _checked(listed, keys, _config(keys, folder, entries), failed)


def write(study: Study, folder: Path) -> None:
    def from_folder(path: Path) -> str:
        relative = os.path.relpath(path, folder.resolve())
        return str(path) if relative.count("..") > 2 else relative

    lists.write(study.lists, folder / "protocol")
    write_config(folder / "config.yaml", _with_paths(study.keys, from_folder))


def write_config(path: Path, keys: Mapping[str, Any]) -> None:
    blocks = [
        (f"# {COMMENTS[key]}\n" if key in COMMENTS else "") + syntax.dump({key: value}) for key, value in keys.items()
    ]
    write_text(path, "\n".join(blocks))


def _with_paths(keys: syntax.Tree, spell: Callable[[Path], str]) -> syntax.Tree:
    return syntax.nest({key: spell(one) if isinstance(one, Path) else one for key, one in flatten(keys).items()})


def _without_repeats(entries: Sequence[Entry]) -> list[Entry]:
    rows: dict[object, Entry] = {}
    repeats = [e.origin for e in entries if rows.setdefault((e.id, e.place, e.subject), e) is not e]
    if repeats:
        log.warning("Left out, as rows that repeat another: %s.", some(repeats))
    return list(rows.values())


def _trials(material: Material, entries: Sequence[Entry], choices: Choices) -> TrialProtocol | None:
    path = choices.trials
    if material.own_trials and not path:
        if choices.folds:
            log.warning("%s is not used, because --folds is given.", material.own_trials)
        else:
            log.info("The trials are those of %s. For a split by people instead, give --folds 1.", material.own_trials)
            path = material.own_trials
    if not path:
        return None
    trials = TrialProtocol(path, entries, material.people_known)
    if trials.unused:
        log.info("Left out, as in no trial, and of nobody who may train: %s.", some(trials.unused))
    return trials


def _require_folders(entries: Sequence[Entry]) -> None:
    if loose := [entry.origin for entry in entries if not entry.subject]:
        raise UserError(
            f"These samples are of no known person: {some(loose)}. Make one folder for each person, or give a table "
            "with a subject_id column, or a utt2spk, or --trials."
        )


def _screened(
    material: Material, entries: list[Entry], trials: TrialProtocol | None, choices: Choices, folder: Path
) -> tuple[list[Entry], Screening]:
    """The samples that are fit to list, with their eyes."""
    if choices.annotations:
        entries = annotating.annotated(entries, Annotations(choices.annotations))
    elif choices.detect or choices.cropped:
        entries = [entry._replace(eyes=None) for entry in entries]
    screening = material.screen(entries, _config(material.recipe(), folder, entries), choices.jobs)
    entries = _fit_entries(entries, screening, required={entry.id for entry in trials.listed} if trials else set())
    if choices.detect:
        entries = annotating.detect(material.data, entries, choices.jobs)
        if not any(entry.eyes for entry in entries):
            raise UserError("No face was found in any image. If they are face crops already, give --cropped.")
    return entries, screening


def _acquisition_keys(listed: Lists, screening: Screening, marked: bool, cropped: bool) -> syntax.Tree:
    """Where the eyes come from, and whether some samples will fail."""
    rows = list(listed.rows())
    keys: syntax.Tree = {"cropped": cropped} if marked else {}
    failures = {entry.id: screening.faults[entry.id] for entry in rows if entry.id in screening.faults}
    if marked and not cropped:
        if not any(entry.eyes for entry in rows):
            return keys | {"annotations": EYES_FILE, "skip_unreadable": True}
        failures = {entry.id: "no eye positions" for entry in rows if not entry.eyes} | failures
    if failures:
        log.warning(
            "The config sets skip_unreadable, because %s of the samples cannot be used: %s. They stay in the lists as "
            "failures to acquire. Every table gives their rate, and an FRR that counts their genuine trials as errors.",
            f"{len(failures):,}",
            some([f"{name} ({reason})" for name, reason in failures.items()]),
        )
    return keys | {"skip_unreadable": bool(failures)}


def _fit_entries(entries: Sequence[Entry], screening: Screening, required: set[str]) -> list[Entry]:
    """Without broken files and copies, unless a trial needs them. A sample that two people have is nobody's."""
    subjects = {entry.id: entry.subject for entry in entries}
    originals = screening.originals
    disputed = {original for copy, original in originals.items() if subjects[copy] != subjects[original]}
    reasons = dict.fromkeys(sorted(disputed), "another person has the same content")
    reasons |= {copy: f"a copy of {original}" for copy, original in originals.items()}
    for kind, found in (("copies", reasons), ("unusable", screening.faults)):
        if names := [f"{name} ({reason})" for name, reason in found.items() if name not in required]:
            log.warning("Left out, as %s: %s.", kind, some(names))
    unfit = (reasons.keys() | screening.faults.keys()) - required
    return [entry for entry in entries if entry.id not in unfit]


def _config(keys: syntax.Tree, folder: Path, entries: Sequence[Entry]) -> Config:
    """As it will be read from the folder. Images that have no eyes yet are checked as crops."""
    overrides = {
        key: value for key, value in _with_paths(keys, str).items() if key not in ("extends", "annotations", "protocol")
    }
    overrides |= {"work": str(folder / "work"), "cropped": not any(entry.eyes for entry in entries)}
    return loading.load(keys["extends"], overrides) if "extends" in keys else loading.override({}, overrides)


def _checked(listed: Lists, keys: syntax.Tree, config: Config, failed: set[str], recipe: bool = True) -> Study:
    """The study, with smaller models where the recipe's are too large for its training set."""
    data = dataset.of_lists(config, listed)
    if problems := data.problems or data.lacks_without(failed):
        raise Problems(problems)
    study = Study(listed, keys, config, data)
    problems = checking.recipe_problems(config, data) if recipe else []
    for key, values in SMALLER.items():
        for value in values if problems else ():
            smaller = loading.override(study.config, {key: value})
            if len(fewer := checking.recipe_problems(smaller, data)) < len(problems):
                log.info("The config sets %s to %s, because so few samples train.", key, value)
                study = replace(study, keys=syntax.merge(study.keys, syntax.nest({key: value})), config=smaller)
                problems = fewer
                break
    if problems and not data.protocol.train[""] and config.reads_samples and "pretrained" not in keys:
        raise UserError(
            "The trials name everyone in the data, so nobody is left to train the recipe. Add other people's samples, "
            "give --pretrained, or let sessvar split the people itself, with --folds 1 in place of --trials."
        )
    if problems:
        raise Problems(problems, "Nothing was written.")
    return study
