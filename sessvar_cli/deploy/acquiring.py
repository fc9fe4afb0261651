"""From the files and arrays that a user gives a packed model to what its systems compare."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sessvar_cli import registry
from sessvar_cli.arrays import Array, Arrays, BadArgument, Marks, checked
from sessvar_cli.deploy.screening import Screen
from sessvar_cli.errors import Problems, UserError, abridged, some
from sessvar_cli.protocols import collecting
from sessvar_cli.protocols.parts import Part
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.shards import Contents
from sessvar_cli.systems.bundle import Bundle
from sessvar_cli.systems.matcher import OUTSIDER
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.progress import progress

log = logging.getLogger(__name__)
File = str | os.PathLike[str]
Source = File | Array | tuple[File | Array, Marks]
Sourcing = Callable[[Path], Source]  # turns a file's path into a sample, as by adding its eyes
Result = TypeVar("Result")


class Refused(UserError):
    """A sample gets no decision: it cannot be read, holds no identity, or is unlike those that the model knows."""

    def __init__(self, sample: str, reason: str) -> None:
        super().__init__(sample, reason)
        self.sample = sample
        self.reason = reason

    def __str__(self) -> str:
        return f"Refused {self.sample}: {self.reason}."


class Acquirer:
    def __init__(self, bundle: Bundle, limits: Arrays, known: Arrays) -> None:
        """Without the `limits` of a screen, it refuses only what cannot be read. `known` is from `fingerprints`."""
        self.bundle = bundle
        self.modality = registry.modality(bundle.config.modality)
        self.modality.require()
        self.screen = Screen.from_arrays(self.modality.traits, limits)
        self._known = dict(zip(known["digests"].tolist(), known["people"].tolist(), strict=True)) if known else {}

    def encode(self, source: Source) -> Arrays:
        encoded, _ = self.encode_and_measure(source)
        return encoded

    def encode_and_measure(self, source: Source) -> tuple[Arrays, Arrays]:
        content, marks = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
        if not isinstance(content, str | os.PathLike | np.ndarray):
            raise BadArgument(f"A sample is a path or an array, or one of these with its eyes; not {source!r:.60}.")
        name = "the array" if isinstance(content, np.ndarray) else str(content)
        try:
            if isinstance(content, np.ndarray):
                data = b""
                decoded = self.modality.from_array(content)
            elif isinstance(marks, Part):
                name += f" ({marks})"
                decoded = _opened(self.modality.name, data := Path(content).read_bytes())(marks)
            else:
                decoded = self.modality.decode(data := Path(content).read_bytes())
            if self.modality.needs_marks(self.bundle.config):
                marks = self.modality.find_marks(decoded, name) if marks is None else _eyes(marks)
            elif marks is not None and (isinstance(content, np.ndarray) or not isinstance(marks, Part)):
                raise ValueError("this model takes no eye positions")
            measured = self.modality.measure(decoded, marks, self.bundle.config)
            if reason := self.screen.objection(measured):
                raise ValueError(reason)
            person = self._known.get(_fingerprint(digests.of_bytes(data), marks), OUTSIDER) if data else OUTSIDER
            encoded = self.bundle.represent(decoded, Sample("", name, "", name, marks))
            return encoded | {"person": np.array(person)}, measured
        except (OSError, ValueError) as error:
            raise Refused(name, str(error.strerror if isinstance(error, OSError) else error)) from error

    def people(
        self, gallery: Path, source: Sourcing, convert: Callable[[Source], Result]
    ) -> Iterator[tuple[str, list[Result]]]:
        """Each person's converted samples. One that is refused is named and left out, as is a person with no other."""
        listed = collecting.gallery(gallery, self.modality.suffixes, self.modality.has_parts)
        refusals, absent = [], []
        with progress("people", len(listed), "person") as advance:
            for person, files in listed.items():
                usable = []
                for file in files:
                    try:
                        usable.append(convert((file.path, file.marks) if file.marks else source(file.path)))
                    except Refused as refusal:
                        refusals.append(str(refusal))
                if usable:
                    yield person, usable
                else:
                    absent.append(person)
                advance()
        if len(absent) == len(listed):
            raise Problems(refusals, f"No sample in {gallery} can be used. Give others.")
        for line in abridged(refusals):
            log.warning("%s", line)
        if absent:
            log.warning("Left out of %s, for having no usable sample: %s.", gallery, some(absent))


def fingerprints(people: Mapping[Sample, int], contents: Contents) -> Arrays:
    """By which the files of the cohort's numbered people are known again."""
    known = {_fingerprint(contents[sample.file][0], sample.marks): number for sample, number in people.items()}
    return {"digests": np.array(list(known), bytes), "people": np.array(list(known.values()), np.int64)}


def _fingerprint(digest: str, marks: Marks | None) -> bytes:
    """The parts of one recording may be different people's."""
    return (f"{digest} {marks}" if isinstance(marks, Part) else digest).encode()


@lru_cache(1)
def _opened(modality: str, content: bytes) -> Callable[[Marks | None], Any]:
    """A gallery may list many parts of one recording in a row."""
    return registry.modality(modality).open(content)


def _eyes(marks: Marks) -> Marks:
    return tuple(checked(marks, "eyes", 4).tolist())
