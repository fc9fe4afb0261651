"""Reading the samples' own files, and what becomes of those that cannot be used."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from sessvar_cli import registry
from sessvar_cli.config.schema import Config
from sessvar_cli.config.speech_keys import Degrade
from sessvar_cli.errors import Changed, Problems
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.protocols.locating import suffix_of
from sessvar_cli.protocols.parts import Part
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.shards import SampleSet
from sessvar_cli.workspace import digests

log = logging.getLogger(__name__)
Result = TypeVar("Result")
CURE = "Repair or remove these samples, or set skip_unreadable=true to count them as failures to acquire."


@dataclass(frozen=True)
class Sources:
    """Some samples, with the digests that their files had when the keys were computed."""

    samples: Sequence[Sample]
    contents: Sequence[str]
    modality: str | None  # None where the files are not opened
    degrade: Degrade
    lenient: bool

    @classmethod
    def of(cls, config: Config, members: SampleSet, samples: Sequence[Sample]) -> "Sources":
        contents = [members.content(sample) for sample in samples]
        return cls(
            samples, contents, config.modality if members.contents else None, config.degrade, config.skip_unreadable
        )

    def convert(self, function: Callable[[Any, Sample], Result], blank: Callable[[], Result]) -> list[Result]:
        """`function(decoded, sample)` of each. A ValueError is a failure to acquire, for which `blank()` stands."""
        results = {}
        faults = []
        for sample, outcome in self.outcomes(function):
            if isinstance(outcome, ValueError):
                part = f" ({sample.marks})" if isinstance(sample.marks, Part) else ""
                faults.append(f"Cannot use {sample.file}{part}: {outcome}.")
            results[sample] = blank() if isinstance(outcome, ValueError) else outcome
        if faults and not self.lenient:
            raise Problems(faults, CURE)
        for fault in faults:
            log.warning("%s It is skipped.", fault)
        return [results[sample] for sample in self.samples]

    def readable(self) -> Iterator[Any]:
        """Each that can be decoded. The stage that needs them all names the others."""
        outcomes = self.outcomes(lambda decoded, _: decoded)
        return (outcome for _, outcome in outcomes if not isinstance(outcome, ValueError))

    def outcomes(self, function: Callable[[Any, Sample], Result]) -> Iterator[tuple[Sample, Result | ValueError]]:
        """Each sample with `function(decoded, sample)`, or with why it failed. A file is decoded once for all in it."""
        by_file = defaultdict(list)
        for sample, digest in zip(self.samples, self.contents, strict=True):
            by_file[sample.file, digest].append(sample)
        for (file, digest), samples in by_file.items():
            yield from self._outcomes_in(file, digest, samples, function)

    def _outcomes_in(
        self, file: str, digest: str, samples: Sequence[Sample], function: Callable[[Any, Sample], Result]
    ) -> Iterator[tuple[Sample, Result | ValueError]]:
        try:
            decoded = self._open(file, digest)
        except ValueError as error:
            yield from ((sample, ValueError(str(error))) for sample in samples)
            return
        for sample in samples:
            try:
                yield sample, function(decoded(sample), sample)
            except ValueError as error:
                yield sample, ValueError(str(error))  # without the traceback, which holds the decoded file

    def _open(self, file: str, digest: str) -> Callable[[Sample], Any]:
        if self.modality is None:
            return lambda _: None
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 - faster than through Path
            content = stream.read()
        if digests.of_bytes(content) != digest:
            raise Changed(file)
        modality = registry.modality(self.modality)
        select = modality.open(content)

        def decoded(sample: Sample) -> Any:
            clean = select(sample.marks)
            return modality.degraded(clean, self.degrade, list(sample.id.encode())) if sample.view else clean

        return decoded


def reading_keys(config: Config, samples: SampleSet) -> Keys:
    keys = config.keys("skip_unreadable")
    if any(sample.view for sample in samples.places):
        keys |= config.keys("degrade")
    if samples.contents and (version := _decoder_version(config.modality, samples)) > 1:
        keys["decoder"] = version
    return keys


@lru_cache(8)
def _decoder_version(modality: str, samples: SampleSet) -> int:
    """Every command asks, so only one file of each suffix in each shard is looked at."""
    kinds = ({suffix_of(sample.file): sample.file for sample in shard} for shard in samples.shards)
    files = (file for kind in kinds for file in kind.values())
    return max(map(registry.modality(modality).decoder_version, files), default=1)
