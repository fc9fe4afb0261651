"""The inputs that pretrained networks take, by name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.frontend import filterbanks
from sessvar_cli.modalities.face.chips import DLIB_EYES, Chip

if TYPE_CHECKING:
    from sessvar_cli.systems.pretrained import PretrainedOptions

ARCFACE_EYES = (38.2946, 51.6963, 73.5318, 51.5014)
LONGEST = 60 * filterbanks.RATE  # samples at once; a longer recording is embedded in pieces


class Convention(ABC):
    modality: ClassVar[str]

    @property
    @abstractmethod
    def shape(self) -> tuple[int | str, ...]:
        """Of one input, with a word for a size that varies."""

    @abstractmethod
    def views(self, decoded: Any, marks: Marks | None, options: "PretrainedOptions") -> list[Array]:
        """The inputs whose embeddings are averaged for one sample. ValueError says why there are none."""

    def example(self) -> Array:
        """Any input that such a network must accept."""
        return np.random.default_rng(0).uniform(0, 1, [400 if isinstance(size, str) else size for size in self.shape])


@dataclass(frozen=True)
class FaceChip(Convention):
    modality = "face"
    chip: Chip

    @property
    def shape(self) -> tuple[int | str, ...]:
        return self.chip.shape

    def views(self, decoded: Any, marks: Marks | None, options: "PretrainedOptions") -> list[Array]:
        face = self.chip.cut(decoded, marks, by_landmarks=options.align == "landmarks", brighten=options.brighten)
        return [face, face[..., ::-1]] if options.mirror else [face]


class Samples(Convention):
    modality = "speech"
    shape: tuple[int | str, ...] = ("samples",)

    def views(self, decoded: Any, marks: Marks | None, options: "PretrainedOptions") -> list[Array]:
        return np.array_split(decoded, -(-len(decoded) // LONGEST))

    def example(self) -> Array:
        return np.random.default_rng(0).uniform(-0.1, 0.1, 2 * filterbanks.RATE)


class KaldiFilterbanks(Samples):
    shape = ("frames", 80)

    def views(self, decoded: Any, marks: Marks | None, options: "PretrainedOptions") -> list[Array]:
        pieces = super().views(decoded, marks, options)
        log_mels = (filterbanks.filterbanks(piece, 80, window="hamming")[0] for piece in pieces)
        return [log_mel - log_mel.mean(0) for log_mel in log_mels]

    example = Convention.example


CONVENTIONS: dict[str, Convention] = {
    "sface": FaceChip(Chip(112, ARCFACE_EYES)),
    "arcface": FaceChip(Chip(112, ARCFACE_EYES, offset=127.5, scale=127.5)),
    "dlib": FaceChip(Chip(150, DLIB_EYES)),
    "wespeaker": KaldiFilterbanks(),
    "waveform": Samples(),
}
