"""The front end of files that hold feature vectors already."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.config.schema import Config
from sessvar_cli.modalities.extraction import FrontEnd, Keys


@dataclass(frozen=True)
class Imported(FrontEnd):
    modality = "features"
    has_signal = False

    width: int

    @classmethod
    def of(cls, name: str, config: Config, width: Callable[[], int]) -> Self:
        return cls(name, config.section(name), width())

    def preprocess_keys(self) -> Keys:
        return {"modality": self.modality, "dimensions": self.width}

    def normalise(self, decoded: Array, marks: Marks | None) -> Array:
        if decoded.shape[1] != self.width:
            raise ValueError(
                f"its vectors have {decoded.shape[1]} dimensions, and the first training file's {self.width}"
            )
        return decoded

    def extract(self, signal: Array) -> Array:
        return signal

    @property
    def dimensions(self) -> int:
        return self.width
