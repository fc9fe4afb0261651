"""Everything that would stop a run, found before it starts: faults in the lists, the files and the recipe."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sessvar_cli import registry
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import UserError, abridged
from sessvar_cli.experiments import dataset
from sessvar_cli.experiments.dataset import Dataset
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.modalities.extraction import FrontEnd
from sessvar_cli.modalities.face.crops import usable_eyes
from sessvar_cli.protocols.collecting import some
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.workspace.executors import Executor

log = logging.getLogger(__name__)
BATCH = 32  # files for one task


def problems(config: Config, executor: Executor) -> tuple[list[str], Dataset]:
    """Reads each file once."""
    data = dataset.load(config)
    found = list(data.problems)
    origins = data.origins()
    try:
        reasons = unusable(config, data, executor)
        faults = [f"{origins[sample]}: {sample.id}: {reason}." for sample, reason in reasons.items()]
    except UserError as error:
        found.append(str(error))
    else:
        eyeless = [sample for sample in origins if not sample.marks] if config.needs_eyes else []
        if not config.skip_unreadable:
            found += faults
        elif failures := faults + [f"{sample.id} has no eye positions." for sample in eyeless]:
            log.warning("\n  ".join(["These will count as failures to acquire:", *abridged(failures)]))
    protocols = data.folds.values() or [data.protocol]
    if all("dev" in one.groups and all(g.models and g.probes for g in one.groups.values()) for one in protocols):
        found += recipe_problems(config, data)
    if data.originals and not found:
        repeats = [f"{copy.id} of {original.id}" for copy, original in data.originals.items()]
        log.warning("These are copies, and so count twice: %s.", some(repeats))
    return list(dict.fromkeys(found)), data


def recipe_problems(config: Config, data: Dataset) -> list[str]:
    """What the config's systems need and the protocol lacks."""
    try:
        artifacts = Experiment(config, data).artifacts()
        return list(dict.fromkeys(problem for artifact in artifacts for problem in artifact.problems()))
    except UserError as error:
        return [str(error)]


def unusable(config: Config, data: Dataset, executor: Executor) -> dict[Sample, str]:
    """The samples that cannot be acquired, each with the reason. Those that lack their marks are not opened."""
    if not config.reads_samples:
        return {}
    needs_eyes = config.needs_eyes
    samples = [sample for sample in data.origins() if sample.marks or not needs_eyes]
    batches = [samples[start : start + BATCH] for start in range(0, len(samples), BATCH)]
    systems = map(Experiment(config, data).system, config.in_use())
    front = next((system.front for system in systems if system.has_front_end), None)
    outcomes = executor.map(partial(_faults, config.modality, front), batches)
    return {sample: reason for faults in outcomes for sample, reason in faults.items()}


def _faults(modality: str, front: FrontEnd | None, samples: Sequence[Sample]) -> dict[Sample, str]:
    faults = {}
    for sample in samples:
        try:
            decoded = registry.modality(modality).decode(Path(sample.file).read_bytes())
            if front:
                front.normalise(decoded, sample.marks)
            elif sample.marks:
                usable_eyes(decoded, sample.marks)
        except ValueError as error:
            faults[sample] = str(error)
    return faults
