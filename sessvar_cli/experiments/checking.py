"""Everything that would stop a run, found before it starts: faults in the lists, the files and the recipe."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from sessvar_cli import registry
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import UserError, abridged, some
from sessvar_cli.experiments import dataset
from sessvar_cli.experiments.dataset import Dataset
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.modalities.extraction import FrontEnd
from sessvar_cli.modalities.face.crops import usable_eyes
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.learning import Train
from sessvar_cli.stages.reading import Sources
from sessvar_cli.stages.shards import SampleSet
from sessvar_cli.systems.steps import Given
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.executors import Executor

log = logging.getLogger(__name__)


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
        eyeless = (
            [sample for sample in origins if not sample.marks and sample not in reasons] if config.needs_eyes else []
        )
        if not config.skip_unreadable:
            found += faults
        elif failures := faults + [f"{sample.id} has no eye positions." for sample in eyeless]:
            log.warning("\n  ".join(["These will count as failures to acquire:", *abridged(failures)]))
            found = found or data.lacks_without({sample.id for sample in [*reasons, *eyeless]})
    if all("dev" in one.groups and all(g.models and g.probes for g in one.groups.values()) for one in data.protocols):
        found += recipe_problems(config, data, read_imports=True)
    if data.originals and not found:
        repeats = [f"{copy.id} of {original.id}" for copy, original in data.originals.items()]
        log.warning("These are copies, and so count twice: %s.", some(repeats))
    return list(dict.fromkeys(found)), data


def recipe_problems(config: Config, data: Dataset, read_imports: bool = False) -> list[str]:
    """What the config's systems need and the protocol lacks or, failing that, what is wrong in the imported files."""
    try:
        artifacts = Experiment(config, data).artifacts()
        found = list(dict.fromkeys(problem for artifact in artifacts for problem in artifact.problems()))
    except UserError as error:
        return [str(error)]
    return list(_import_problems(artifacts)) if read_imports and not found else found


def _import_problems(artifacts: Iterable[Artifact]) -> Iterator[str]:
    """Faults in other tools' files, such as a trial without a score."""
    for artifact in artifacts:
        if isinstance(artifact, Train) and isinstance(artifact.step, Given) and not artifact.ready:
            try:
                artifact.step.read()
            except UserError as error:
                yield str(error)


def unusable(config: Config, data: Dataset, executor: Executor) -> dict[Sample, str]:
    """The samples that cannot be acquired, each with the reason. Those that lack their marks are only decoded.

    It warns if the others are of kinds that should not be mixed, such as two bandwidths.
    """
    if not config.reads_samples:
        return {}
    samples = list(data.origins())
    members = SampleSet("all", samples, data.contents)
    systems = list(map(Experiment(config, data).system, config.in_use()))
    front = next((system.front for system in systems if system.has_front_end), None)
    batches = (Sources.of(config, members, shard) for shard in members.shards)
    outcomes = dict(
        chain.from_iterable(executor.map(partial(_examine, config.modality, config.needs_eyes, front), batches))
    )

    faults = {}
    varieties = defaultdict(list)
    for sample in samples:
        if isinstance(outcome := outcomes[sample], ValueError):
            faults[sample] = str(outcome)
        else:
            varieties[outcome].append(sample.id)
    if len(varieties) > 1:
        rare, *others = sorted(varieties, key=lambda name: len(varieties[name]))
        counts = " and ".join(f"{len(varieties[name]):,} are {name}" for name in [*others, rare])
        advice = registry.modality(config.modality).on_mixture(systems[0].config)
        log.warning("Of the samples, %s: %s. %s", counts, some(varieties[rare]), advice)
    return faults


def _examine(
    modality: str, needs_eyes: bool, front: FrontEnd | None, sources: Sources
) -> list[tuple[Sample, str | ValueError]]:
    """Each sample with its variety, or with why it cannot be acquired."""
    kind = registry.modality(modality)

    def variety(decoded: Any, sample: Sample) -> str:
        if front and (sample.marks or not needs_eyes):
            front.normalise(decoded, sample.marks)
        elif kind.marked and sample.marks:
            usable_eyes(decoded, sample.marks)
        return kind.variety(decoded)

    return list(sources.outcomes(variety))
