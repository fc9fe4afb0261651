"""What each kind of data goes through, from a file's bytes to feature vectors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.config.schema import Config
from sessvar_cli.datasets import bob, images
from sessvar_cli.datasets.protocol import Sample
from sessvar_cli.frontend import crop, dct
from sessvar_cli.frontend.tan_triggs import tan_triggs

MRH_GRID = 3


@dataclass(frozen=True)
class FrontEnd(ABC):
    config: Config

    @abstractmethod
    def preprocess_keys(self) -> dict[str, Any]:
        """The config keys that `preprocess` depends on."""

    @abstractmethod
    def extract_keys(self) -> dict[str, Any]: ...

    @abstractmethod
    def preprocess(self, data: bytes, sample: Sample) -> Array:
        """The normalised signal. ValueError says why the sample cannot be acquired."""

    @abstractmethod
    def extract(self, signal: Array) -> Array:
        """Feature vectors (T, dimensions) in float32."""

    @property
    @abstractmethod
    def dimensions(self) -> int: ...

    @property
    def signal_shape(self) -> tuple[int, ...]:
        """Of one row of the signal."""
        return ()

    @property
    def regions(self) -> Array | None:
        """MRH's region of each vector, where all samples have the same number."""
        return None


class Faces(FrontEnd):
    def preprocess_keys(self) -> dict[str, Any]:
        unused = ("face.eye_row", "face.eye_distance", "face.antialias") if self.config.cropped else ()
        return {key: value for key, value in self.config.keys("cropped", "face").items() if key not in unused}

    def extract_keys(self) -> dict[str, Any]:
        return self.config.keys("features")

    def crop(self, data: bytes, sample: Sample) -> Array:
        image, face = images.decode(data), self.config.face
        frame = crop.Frame(face.height, face.width, face.eye_row, face.eye_distance)
        if self.config.cropped:
            return crop.resize(image, frame)
        if sample.eyes is None:
            raise ValueError("it has no eye positions")
        images.check_eyes(sample.eyes, image.shape)
        return crop.crop(image, sample.eyes, frame, face.antialias)

    def preprocess(self, data: bytes, sample: Sample) -> Array:
        face = self.crop(data, sample)
        face = tan_triggs(face) if self.config.face.tan_triggs else face
        return (face[:, ::-1] if sample.view == "mirror" else face).astype(np.float32)

    def extract(self, signal: Array) -> Array:
        features = self.config.features
        vectors = dct.dct_features(signal, features.block_size, features.n_dct, features.step)
        return np.hstack([vectors, self._positions]) if features.position else vectors

    @property
    def dimensions(self) -> int:
        return self.config.features.n_dct + 2 * bool(self.config.features.position)

    @property
    def signal_shape(self) -> tuple[int, ...]:
        return (self.config.face.width,)

    @cached_property
    def regions(self) -> Array:
        return dct.regions(self._centres, MRH_GRID)

    @cached_property
    def _centres(self) -> Array:
        face, features = self.config.face, self.config.features
        return dct.block_centres((face.height, face.width), features.block_size, features.step)

    @cached_property
    def _positions(self) -> Array:
        """Block centres, scaled so that an even spread over the face has the deviation features.position."""
        return ((self._centres - 0.5) * np.sqrt(12) * self.config.features.position).astype(np.float32)


@dataclass(frozen=True)
class Imported(FrontEnd):
    """Files that hold feature vectors already."""

    width: int

    def preprocess_keys(self) -> dict[str, Any]:
        return self.config.keys("modality")

    def extract_keys(self) -> dict[str, Any]:
        return {"dimensions": self.width}

    def preprocess(self, data: bytes, sample: Sample) -> Array:
        vectors = bob.read_features(data)
        if vectors.shape[1] != self.width:
            raise ValueError(
                f"its vectors have {vectors.shape[1]} dimensions, and the first training file's {self.width}"
            )
        return vectors

    def extract(self, signal: Array) -> Array:
        return signal

    @property
    def dimensions(self) -> int:
        return self.width

    @property
    def signal_shape(self) -> tuple[int, ...]:
        return (self.width,)
