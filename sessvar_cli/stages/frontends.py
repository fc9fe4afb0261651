"""What each kind of data goes through, from a file's bytes to feature vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL.Image import Image

from sessvar_cli.arrays import Array
from sessvar_cli.config.schema import Config
from sessvar_cli.formats import bob
from sessvar_cli.frontend import crop, dct, filterbanks
from sessvar_cli.frontend.tan_triggs import tan_triggs
from sessvar_cli.modalities.face import images
from sessvar_cli.modalities.speech import audio
from sessvar_cli.protocols.protocol import Sample

MRH_GRID = 3
NETWORKS = ()


@dataclass(frozen=True)
class FrontEnd(ABC):
    config: Config

    @abstractmethod
    def preprocess_keys(self) -> dict[str, Any]:
        """The config keys that `preprocess` depends on."""

    @abstractmethod
    def extract_keys(self) -> dict[str, Any]: ...

    def preprocess(self, data: bytes, sample: Sample) -> Array:
        """The normalised signal. ValueError says why the sample cannot be acquired."""
        return self.normalise(self.decode(data), sample)

    @abstractmethod
    def decode(self, data: bytes) -> Any: ...

    @abstractmethod
    def normalise(self, decoded: Any, sample: Sample) -> Array: ...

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

    def decode(self, data: bytes) -> Image:
        return images.decode(data)

    def crop(self, image: Image, sample: Sample) -> Array:
        face = self.config.face
        frame = crop.Frame(face.height, face.width, face.eye_row, face.eye_distance)
        if self.config.cropped:
            return crop.resize(image, frame)
        if sample.marks is None:
            raise ValueError("it has no eye positions")
        images.check_eyes(sample.marks, image.size)
        return crop.crop(image, sample.marks, frame, face.antialias)

    def normalise(self, decoded: Image, sample: Sample) -> Array:
        face = self.crop(decoded, sample)
        return (tan_triggs(face) if self.config.face.tan_triggs else face).astype(np.float32)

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


class Pixels(Faces):
    """For networks: the rows of the face itself."""

    def extract_keys(self) -> dict[str, Any]:
        return {"input": "pixels"}

    def extract(self, signal: Array) -> Array:
        return (signal - signal.mean()) / max(signal.std(), 1e-3)

    @property
    def dimensions(self) -> int:
        return self.config.face.width


class Filterbanks(FrontEnd):
    """For networks."""

    def preprocess_keys(self) -> dict[str, Any]:
        return self.config.keys("modality")

    def extract_keys(self) -> dict[str, Any]:
        return self.config.keys("audio.bands", "audio.voice_detection", "audio.mean_norm")

    def decode(self, data: bytes) -> Array:
        return audio.decode(data)

    def normalise(self, decoded: Array, sample: Sample) -> Array:
        if not sample.view:
            return decoded
        rng = np.random.default_rng(list(sample.id.encode()))
        return filterbanks.degrade(decoded, self.config.degrade.snr, self.config.degrade.reverb, rng)

    def extract(self, signal: Array) -> Array:
        options = self.config.audio
        log_mel, energy = filterbanks.filterbanks(signal, options.bands)
        vectors = self._from_filterbanks(log_mel)
        if options.voice_detection:
            vectors = vectors[filterbanks.voiced(energy)]
        return vectors - vectors.mean(0, dtype=np.float64).astype(np.float32) if options.mean_norm else vectors

    def _from_filterbanks(self, log_mel: Array) -> Array:
        return log_mel

    @property
    def dimensions(self) -> int:
        return self.config.audio.bands


class Cepstra(Filterbanks):
    def extract_keys(self) -> dict[str, Any]:
        return self.config.keys("audio")

    def _from_filterbanks(self, log_mel: Array) -> Array:
        cepstra = filterbanks.cepstra(log_mel, self.config.audio.cepstra)
        return filterbanks.with_deltas(cepstra) if self.config.audio.deltas else cepstra

    @property
    def dimensions(self) -> int:
        return self.config.audio.cepstra * (3 if self.config.audio.deltas else 1)


@dataclass(frozen=True)
class Imported(FrontEnd):
    """Files that hold feature vectors already."""

    width: int

    def preprocess_keys(self) -> dict[str, Any]:
        return self.config.keys("modality") | {"dimensions": self.width}

    def extract_keys(self) -> dict[str, Any]:
        return {}

    def decode(self, data: bytes) -> Array:
        return bob.read_features(data)

    def normalise(self, decoded: Array, sample: Sample) -> Array:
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

    @property
    def signal_shape(self) -> tuple[int, ...]:
        return (self.width,)


def of(config: Config, kind: str, imported_width: Callable[[], int]) -> FrontEnd:
    """The front end that a kind of system uses on the config's data."""
    if config.modality == "features":
        return Imported(config, imported_width())
    if config.modality == "speech":
        audio.require_decoder()
        return Filterbanks(config) if kind in NETWORKS else Cepstra(config)
    return Pixels(config) if kind in NETWORKS else Faces(config)
