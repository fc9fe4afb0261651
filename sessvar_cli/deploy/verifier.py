"""Using a packed system on new samples."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sessvar_cli import registry
from sessvar_cli.arrays import Array, Arrays, BadArgument, Marks, checked
from sessvar_cli.errors import UserError
from sessvar_cli.protocols import collecting
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.systems import bundle
from sessvar_cli.systems.base import stacked

File = str | os.PathLike[str]
Source = File | Array | tuple[File | Array, Marks]


class Decision(NamedTuple):
    """The outcome of one comparison.

    Attributes:
        score: On the scale of the experiment's scores and threshold.
        llr: The natural logarithm of the calibrated likelihood ratio.
        accepted: Whether the score reaches the threshold.
    """

    score: float
    llr: float
    accepted: bool


@dataclass(frozen=True, eq=False)
class Enrolled:
    """A person's model, which only the verifier that made it can use."""

    record: Array
    origin: str  # the digest of the packed model


class Verifier:
    """A packed model. Bad input raises `sessvar_cli.errors.UserError`.

    A sample is a path, or an array: an image (H, W) or RGB (H, W, 3) from 0 to 255, a waveform at 16 kHz from -1 to 1,
    or feature vectors (T, M). A pair `(sample, (reye_x, reye_y, leye_x, leye_y))` gives a face's eyes, which are
    otherwise found by the detector.

    Attributes:
        threshold: The least score that is accepted.
    """

    def __init__(self, path: File) -> None:
        self._bundle = bundle.Bundle(*bundle.read(Path(path)))
        self._modality = registry.modality(self._bundle.config.modality)
        self._modality.require()
        self.threshold: float = self._bundle.header["threshold"]

    def enroll(self, *sources: Source) -> Enrolled:
        """Make one person's model from one or more samples."""
        if not sources:
            raise BadArgument("Enrolment needs at least one sample.")
        return Enrolled(self._bundle.enroll(*self._template(sources)), self._bundle.header["digest"])

    def enroll_gallery(self, gallery: File, source: Callable[[Path], Source] = Path) -> dict[str, Enrolled]:
        """Enrol everyone in a gallery.

        Args:
            gallery: A folder with a folder or a file for each person, or a CSV of paths and people.
            source: Turns each file's path into a sample, as by adding its eyes.

        Returns:
            Each person's model, by name.
        """
        return {
            person: self.enroll(*((file.path, file.eyes) if file.eyes else source(file.path) for file in own))
            for person, own in collecting.gallery(Path(gallery), self._modality.suffixes).items()
        }

    def verify(self, person: Enrolled, probe: Source) -> Decision:
        """Decide whether a sample is of an enrolled person."""
        return self.identify({"": person}, probe)[0][1]

    def identify(self, gallery: Mapping[str, Enrolled], probe: Source) -> list[tuple[str, Decision]]:
        """Compare a sample with everyone in a mapping from names to enrolled people.

        Returns:
            Each name with its decision, best match first.
        """
        if not isinstance(gallery, Mapping) or not gallery:
            raise BadArgument("The gallery must map at least one name to a person from enroll().")
        if not all(
            isinstance(one, Enrolled) and one.origin == self._bundle.header["digest"] for one in gallery.values()
        ):
            raise BadArgument("Each person must come from this model's own enroll().")
        models = np.concatenate([person.record for person in gallery.values()])
        scores, llrs = self._bundle.compare(models, self._bundle.prepare(*self._template([probe])))
        decisions = [
            Decision(score, llr, score >= self.threshold)
            for score, llr in zip(scores[:, 0].tolist(), llrs[:, 0].tolist(), strict=True)
        ]
        return sorted(zip(gallery, decisions, strict=True), key=lambda match: -match[1].score)

    def _template(self, sources: Sequence[Source]) -> tuple[Arrays, Array]:
        """The encoded samples, and their one owner."""
        return stacked(map(self._represent, sources)), np.zeros(len(sources), np.int64)

    def _represent(self, source: Source) -> Arrays:
        content, marks = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
        if not isinstance(content, str | os.PathLike | np.ndarray):
            raise BadArgument(f"A sample is a path or an array, or one of these with its eyes; not {source!r:.60}.")
        name = "the array" if isinstance(content, np.ndarray) else str(content)
        try:
            if isinstance(content, np.ndarray):
                decoded = self._modality.from_array(content)
            else:
                decoded = self._modality.decode(Path(content).read_bytes())
            if self._modality.needs_marks(self._bundle.config):
                marks = self._modality.find_marks(decoded, name) if marks is None else _eyes(marks)
            elif marks is not None:
                raise ValueError("this model takes no eye positions")
            return self._bundle.represent(decoded, Sample("", name, "", name, marks))
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise UserError(f"Cannot use {name}: {reason}. Give another sample.") from error


def _eyes(marks: Marks) -> Marks:
    return tuple(checked(marks, "eyes", 4).tolist())
