"""The stages `preprocess` and `extract`."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.frontends import FrontEnd
from sessvar_cli.stages.pools import PerSample, Pool, unstack
from sessvar_cli.workspace import digests, files
from sessvar_cli.workspace.artifact import Task

log = logging.getLogger(__name__)
CURE = "Repair or remove these files, or set skip_unreadable=true to count them as failures to acquire."


class Preprocess(PerSample):
    stage = "preprocess"
    dataset = "signals"

    def __init__(self, work: Path, pool: Pool, front: FrontEnd) -> None:
        altered = ("degrade",) if any(sample.view for sample in pool.places) else ()
        super().__init__(work, pool, front.preprocess_keys() | front.config.keys("skip_unreadable", *altered))
        self.front = front

    def task(self, index: int) -> Task:
        samples = self.pool.shards[index]
        return partial(_preprocess, self.front, self.dataset, samples, [self.pool.contents[s.file][0] for s in samples])


class ImportFeatures(Preprocess):
    """Stands in for both stages when the files hold features."""

    stage = "extract"
    dataset = "features"


class Extract(PerSample):
    stage = "extract"

    def __init__(self, signals: Preprocess, front: FrontEnd) -> None:
        super().__init__(signals.work, signals.pool, front.extract_keys(), signals)
        self.signals, self.front = signals, front

    def task(self, index: int) -> Task:
        return partial(_extract, self.front, self.signals.stored(index))


def read_source(path: str | Path, digest: str) -> bytes:
    """A source file's bytes, which must still be those that the keys were computed from."""
    data = Path(path).read_bytes()
    if digests.of_bytes(data) != digest:
        raise UserError(f"{path} changed while sessvar was running. Run the command again.")
    return data


def _preprocess(front: FrontEnd, dataset: str, samples: Sequence[Sample], contents: Sequence[str]) -> Arrays:
    signals, faults = [], []
    for sample, digest in zip(samples, contents, strict=True):
        try:
            signals.append(front.preprocess(read_source(sample.file, digest), sample))
        except ValueError as error:
            faults.append(f"Cannot use {sample.file}: {error}.")
            signals.append(np.empty((0, *front.signal_shape), np.float32))
    if faults and not front.config.skip_unreadable:
        raise Problems(faults, CURE)
    for fault in faults:
        log.warning("%s It is skipped.", fault)
    return _stacked(dataset, signals) | {"ids": files.encode(sample.name for sample in samples)}


def _extract(front: FrontEnd, source: files.Stored) -> Arrays:
    shard, nothing = source.read(), np.empty((0, front.dimensions), np.float32)
    vectors = [front.extract(signal) if len(signal) else nothing for signal in unstack(shard, "signals")]
    return _stacked("features", vectors) | {"ids": shard["ids"]}


def _stacked(name: str, samples: Sequence[Array]) -> Arrays:
    return {name: np.concatenate(samples), "lengths": np.array([len(sample) for sample in samples], np.int64)}
