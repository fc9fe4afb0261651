"""Getting a user's data in: eye positions, a protocol, a config, and a check of them all."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from sessvar_cli.config import syntax
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.experiments import dataset
from sessvar_cli.experiments.graph import Experiment, front_end
from sessvar_cli.formats import delimited
from sessvar_cli.modalities.face import detector
from sessvar_cli.modalities.face.annotations import Annotations
from sessvar_cli.protocols import lists, splitting
from sessvar_cli.protocols.lists import Entry
from sessvar_cli.protocols.locating import SUFFIXES
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.frontends import FrontEnd
from sessvar_cli.workspace.executors import Executor, available_cores

log = logging.getLogger(__name__)
EYES_FILE = "eyes.csv"
RECIPES: dict[str, dict[str, Any]] = {
    "face": {"extends": "faces"},
    "speech": {"extends": "speech"},
    "features": {"extends": "paper", "modality": "features"},
}
COMMENTS = {
    "extends": "The bundled recipe that this file starts from. Any key given below overrides it.",
    "data": "Where the paths in the protocol start. Paths here are relative to this file.",
    "protocol": "Who trains, enrols and probes: CSV files that you may edit.",
    "work": "Where the stages keep what they make.",
    "cropped": "true only if every image is a face crop already. Otherwise eye positions are needed.",
    "annotations": "Eye positions, as 'sessvar annotate' writes them.",
    "skip_unreadable": "true counts unreadable files, and faces without eyes, as failures to acquire.",
    "seed": "For every random choice in training.",
}


def detect(data: Path, entries: Sequence[Entry], jobs: int | None) -> list[Entry]:
    """With the eyes that the detector finds. Files without a face are named in the log."""
    detector.require_detector()
    paths, workers = splitting.locate(data, entries, SUFFIXES["face"]), jobs or available_cores()
    leave_ctrl_c_to_the_parent = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(
        workers, multiprocessing.get_context("spawn"), leave_ctrl_c_to_the_parent
    ) as pool:  # dlib holds the GIL
        outcomes = Executor(pool, 4 * workers).map(detector.find_in_file, paths)
        found = list(tqdm(outcomes, "annotate", len(paths), leave=False, unit="image", disable=None))
    for entry, outcome in zip(entries, found, strict=True):
        if isinstance(outcome, str):
            log.warning("No eyes in %s: %s.", entry.path, outcome)
    return [
        entry._replace(eyes=None if isinstance(eyes, str) else eyes) for entry, eyes in zip(entries, found, strict=True)
    ]


def annotated(entries: Sequence[Entry], source: Annotations) -> list[Entry]:
    """With the eyes that the annotations give."""
    result, problems = [], []
    for entry in entries:
        try:
            result.append(entry._replace(eyes=source.eyes(entry.path)))
        except ValueError as error:
            problems.append(f"{entry.path}: {error}.")
    if problems:
        raise Problems(problems, "Correct these eye files.")
    if entries and not any(entry.eyes for entry in result):
        raise UserError(f"The annotations name none of the images, such as {entries[0].path}. Check --annotations.")
    return result


def write_eyes(path: Path, entries: Sequence[Entry]) -> None:
    delimited.write(path, ["path", *lists.EYES], ([entry.path, *(entry.eyes or [""] * 4)] for entry in entries))


def initialise(
    folder: Path, data: Path, entries: Sequence[Entry], seed: int, modality: str, cropped: bool
) -> lists.Lists:
    """Write folder/protocol and folder/config.yaml. Faces without any eyes get a config that waits for them."""
    listed = splitting.split(entries, np.random.default_rng(seed))
    lists.write(listed, folder / "protocol")
    relative = os.path.relpath(data.resolve(), folder.resolve())
    place = str(data.resolve()) if relative.count("..") > 2 else relative
    keys = RECIPES[modality] | {"data": place, "protocol": "protocol", "work": "work", "skip_unreadable": False}
    if modality == "face":
        keys["cropped"], eyeless = cropped, 0 if cropped else sum(entry.eyes is None for entry in entries)
        if eyeless == len(entries):
            keys["annotations"] = EYES_FILE
        elif eyeless:
            keys["skip_unreadable"] = True
            log.warning("%d images have no eye positions, and will be reported as failures to acquire.", eyeless)
    write_config(folder / "config.yaml", keys | {"seed": seed})
    return listed


def write_config(path: Path, keys: Mapping[str, Any]) -> None:
    blocks = [
        (f"# {COMMENTS[key]}\n" if key in COMMENTS else "") + syntax.dump({key: value}) for key, value in keys.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(blocks), encoding="utf-8")


def problems(config: Config, executor: Executor) -> tuple[list[str], dataset.Dataset]:
    """Every fault in the lists, in the files and in the recipe. Reads each file once."""
    data = dataset.load(config)
    found = list(data.problems)
    try:
        front = front_end(config, data.protocol)
        samples = [sample for sample in data.protocol.origins if sample.marks or not config.needs_eyes]
        outcomes = executor.map(partial(_unusable, front), [samples[i : i + 32] for i in range(0, len(samples), 32)])
        faults = [f"{data.protocol.origins[sample]}: {sample.id}: {why}." for part in outcomes for sample, why in part]
        if config.skip_unreadable:
            for fault in faults:
                log.warning("%s It will be skipped.", fault)
        else:
            found += faults
        if data.protocol.train[""] and all(group.models and group.probes for group in data.protocol.groups.values()):
            found += [problem for artifact in Experiment(config, data).artifacts() for problem in artifact.problems()]
    except UserError as error:
        found.append(str(error))
    return list(dict.fromkeys(found)), data


def _unusable(front: FrontEnd, samples: Sequence[Sample]) -> list[tuple[Sample, str]]:
    def faults() -> Iterator[tuple[Sample, str]]:
        for sample in samples:
            try:
                front.preprocess(Path(sample.file).read_bytes(), sample)
            except ValueError as error:
                yield sample, str(error)

    return list(faults())
