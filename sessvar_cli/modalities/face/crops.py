"""The front ends of faces."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL.Image import Image

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.config.schema import Face, Features
from sessvar_cli.frontend import crop, dct
from sessvar_cli.frontend.tan_triggs import tan_triggs
from sessvar_cli.modalities.extraction import FrontEnd, Keys
from sessvar_cli.modalities.face import images

MRH_GRID = 3


@dataclass(frozen=True)
class FaceCrop(FrontEnd):
    """Its signal is the grey, normalised crop (H, W). Subclasses say how that becomes vectors."""

    modality = "face"

    face: Face
    cropped: bool

    def preprocess_keys(self) -> Keys:
        unused = ("face.eye_row", "face.eye_distance", "face.antialias") if self.cropped else ()
        return {key: value for key, value in self.keys("face", "cropped").items() if key not in unused}

    def crop(self, image: Image, eyes: Marks | None) -> Array:
        frame = crop.Frame(self.face.height, self.face.width, self.face.eye_row, self.face.eye_distance)
        if self.cropped:
            return crop.resize(image, frame)
        return crop.crop(image, usable_eyes(image, eyes), frame, self.face.antialias)

    def normalise(self, decoded: Image, marks: Marks | None) -> Array:
        face = self.crop(decoded, marks).astype(np.float32)
        return self.refined(face) if self.face.tan_triggs else face

    @property
    def plainer(self) -> FrontEnd | None:
        if not self.face.tan_triggs or type(self).normalise is not FaceCrop.normalise:
            return None
        return replace(self, face=self.face.model_copy(update={"tan_triggs": False}))

    def refined(self, signal: Array) -> Array:
        return tan_triggs(signal).astype(np.float32)

    @property
    def signal_shape(self) -> tuple[int, ...]:
        return (self.face.width,)


@dataclass(frozen=True)
class BlockDct(FaceCrop):
    """The paper's (section 2.1)."""

    cheap = True

    features: Features

    def extract_keys(self) -> Keys:
        return self.keys("features")

    def extract(self, signal: Array) -> Array:
        positions = self._positions if self.features.position else None
        return dct.dct_features(signal, self.features.block_size, self.features.n_dct, self.features.step, positions)

    @property
    def dimensions(self) -> int:
        return self.features.n_dct + 2 * bool(self.features.position)

    @property
    def length(self) -> int:
        return len(self._centres)

    @cached_property
    def regions(self) -> Array:
        return dct.regions(self._centres, MRH_GRID)

    @cached_property
    def _centres(self) -> Array:
        return dct.block_centres((self.face.height, self.face.width), self.features.block_size, self.features.step)

    @cached_property
    def _positions(self) -> Array:
        """Block centres, scaled so that an even spread over the face has the deviation features.position."""
        return ((self._centres - 0.5) * np.sqrt(12) * self.features.position).astype(np.float32)


class Pixels(FaceCrop):
    """For networks: the rows of the face itself."""

    cheap = True

    def extract_keys(self) -> Keys:
        return {"input": "pixels"}

    def extract(self, signal: Array) -> Array:
        return (signal - signal.mean()) / max(signal.std(), 1e-3)

    @property
    def dimensions(self) -> int:
        return self.face.width

    @property
    def length(self) -> int:
        return self.face.height


def usable_eyes(image: Image, eyes: Marks | None) -> Marks:
    """ValueError unless there are eyes, and they lie in the image."""
    if eyes is None:
        raise ValueError("it has no eye positions")
    images.check_eyes(eyes, image.size)
    return eyes
