"""Roughly how much disk a run will fill, from a few of its samples."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from sessvar_cli import registry
from sessvar_cli.config.schema import Config
from sessvar_cli.experiments.dataset import Dataset
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.modalities.extraction import FrontEnd
from sessvar_cli.protocols.checks import count_trials
from sessvar_cli.stages.encoding import Encode
from sessvar_cli.stages.matching import Enroll, Score
from sessvar_cli.stages.signals import Extract, Preprocess
from sessvar_cli.systems.base import System
from sessvar_cli.workspace.artifact import Artifact

MEASURED = 16  # samples
FLOAT = 4  # bytes
EMBEDDING = 512  # values, typically
BYTES_PER_TRIAL = 16  # for its raw, normalised and fused scores
OVERHEAD = 16_000  # bytes of an HDF5 file and its record


def disk_bytes(config: Config, data: Dataset) -> int:
    samples = list(data.origins())
    some = samples[:: -(-len(samples) // MEASURED)]

    @cache
    def per_sample(front: FrontEnd) -> tuple[float, float]:
        """The mean bytes of a signal, and of its features."""
        signals, features = [], []
        for sample in some:
            with suppress(ValueError):
                decoded = registry.modality(config.modality).decode(Path(sample.file).read_bytes())
                signal = front.normalise(decoded, sample.marks)
                signals.append(signal.size)
                features.append((front.length or len(front.extract(signal))) * front.dimensions)
        count = max(1, len(signals))
        return FLOAT * sum(signals) / count, FLOAT * sum(features) / count

    def size(artifact: Artifact) -> float:
        if isinstance(artifact, Preprocess | Extract):
            signal, features = per_sample(artifact.front)
            return len(artifact.samples.places) * (features if isinstance(artifact, Extract) else signal)
        if isinstance(artifact, Encode):
            return len(artifact.samples.places) * _encoded_bytes(artifact.system)
        if isinstance(artifact, Enroll):
            return sum(len(batch.templates) for batch in artifact.batches) * _encoded_bytes(artifact.blueprint.system)
        if isinstance(artifact, Score):
            return sum(
                BYTES_PER_TRIAL * count_trials(group)[1]
                + FLOAT * (len(group.models) * len(group.z_probes) + len(group.t_models) * len(group.probes))
                for group in artifact.protocol.groups.values()
            )
        return 0

    return round(sum(size(one) + OVERHEAD * len(one.parts) for one in Experiment(config, data).artifacts()))


def _encoded_bytes(system: System) -> int:
    if system.encoded_by == "stats":
        return FLOAT * system.config.ubm.components * system.front.dimensions
    return FLOAT * EMBEDDING
