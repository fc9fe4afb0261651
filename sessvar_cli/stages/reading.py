"""Reading the samples' own files, and what becomes of those that cannot be used."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from sessvar_cli import registry
from sessvar_cli.config.schema import Config, Degrade
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.shards import SampleSet
from sessvar_cli.workspace import digests

log = logging.getLogger(__name__)
Result = TypeVar("Result")
READ_OTHERWISE_BEFORE = (".tif", ".tiff", ".gif", ".sph")  # by 0.1.0, whose artifacts of such files are stale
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
        results, faults = [], []
        for sample, digest in zip(self.samples, self.contents, strict=True):
            try:
                results.append(function(self._decode(sample, digest), sample))
            except ValueError as error:
                faults.append(f"Cannot use {sample.file}: {error}.")
                results.append(blank())
        if faults and not self.lenient:
            raise Problems(faults, CURE)
        for fault in faults:
            log.warning("%s It is skipped.", fault)
        return results

    def readable(self) -> Iterator[Any]:
        """Each that can be decoded. The stage that needs them all names the others."""
        for sample, digest in zip(self.samples, self.contents, strict=True):
            with suppress(ValueError):
                yield self._decode(sample, digest)

    def _decode(self, sample: Sample, digest: str) -> Any:
        if self.modality is None:
            return None
        content = Path(sample.file).read_bytes()
        if digests.of_bytes(content) != digest:
            raise UserError(f"{sample.file} changed while sessvar was running. Run the command again.")
        modality = registry.modality(self.modality)
        decoded = modality.decode(content)
        return modality.degraded(decoded, self.degrade, list(sample.id.encode())) if sample.view else decoded


def reading_keys(config: Config, samples: SampleSet) -> Keys:
    keys = config.keys("skip_unreadable")
    if any(sample.view for sample in samples.places):
        keys |= config.keys("degrade")
    if any(sample.file.lower().endswith(READ_OTHERWISE_BEFORE) for sample in samples.places):
        keys["decoder"] = 2
    return keys
