"""Roughly how much disk a run will fill, from a few of its samples."""

from functools import cache
from typing import Any

import numpy as np

from sessvar_cli.config.schema import Config
from sessvar_cli.experiments.dataset import Dataset
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.modalities.extraction import FrontEnd
from sessvar_cli.protocols.checks import count_trials
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.encoding import Encode
from sessvar_cli.stages.matching import Enroll
from sessvar_cli.stages.reading import Sources
from sessvar_cli.stages.scoring import Score
from sessvar_cli.stages.shards import SampleSet
from sessvar_cli.stages.signals import Extract, ExtractAugmented, Preprocess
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
    sources = Sources.of(config, SampleSet("some", some, data.contents), some)

    @cache
    def per_sample(front: FrontEnd) -> tuple[float, float]:
        """The mean bytes of a signal, and of its features."""

        def sizes(decoded: Any, sample: Sample) -> tuple[int, int]:
            signal = front.normalise(decoded, sample.marks)
            vectors = front.length or len(front.extract(signal))
            return (2 if front.sixteen_bit else FLOAT) * signal.size, FLOAT * vectors * front.dimensions

        known = [outcome for _, outcome in sources.outcomes(sizes) if not isinstance(outcome, ValueError)]
        signal_bytes, feature_bytes = np.mean(known or [(0, 0)], axis=0)
        return signal_bytes, feature_bytes

    def size(artifact: Artifact) -> float:
        if isinstance(artifact, Preprocess | Extract | ExtractAugmented):
            signal, features = per_sample(artifact.front)
            return len(artifact.samples.places) * (signal if isinstance(artifact, Preprocess) else features)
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

    stored = [one for one in Experiment(config, data).artifacts() if not one.optional]
    return round(sum(size(one) + OVERHEAD * len(one.parts) for one in stored))


def _encoded_bytes(system: System) -> int:
    if system.encoded_by == "stats":
        return FLOAT * system.config.ubm.components * system.front.dimensions
    return FLOAT * EMBEDDING
