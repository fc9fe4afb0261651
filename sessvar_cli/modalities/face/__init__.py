"""Photos of faces."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from PIL.Image import Image

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.config.schema import Config
from sessvar_cli.frontend.crop import grey
from sessvar_cli.modalities.face import detector, images
from sessvar_cli.modalities.modality import Modality


class Faces(Modality):
    name = "face"
    plural = "images"
    suffixes = (".jpg", ".jpeg", ".png", ".pgm", ".ppm", ".pnm", ".bmp", ".tif", ".tiff", ".gif")
    recipe: ClassVar[Mapping[str, Any]] = {"extends": "faces"}
    front_ends: ClassVar[Mapping[str, str]] = {"vectors": "dct", "frames": "pixels"}

    def decode(self, data: bytes) -> Image:
        return images.decode(data)

    def from_array(self, array: Array) -> Image:
        raise NotImplementedError

    def is_blank(self, decoded: Image) -> bool:
        return not np.ptp(grey(decoded))

    def needs_marks(self, config: Config) -> bool:
        return not config.cropped

    def find_marks(self, decoded: Image) -> Marks:
        if not (eyes := detector.find_eyes(decoded)):
            raise ValueError("no face was found in it")
        return eyes
