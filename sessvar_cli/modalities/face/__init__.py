"""Photos of faces."""

import logging
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from PIL.Image import Image

from sessvar_cli.arrays import Array, Arrays, Marks
from sessvar_cli.config.schema import Config
from sessvar_cli.frontend import crop
from sessvar_cli.modalities.face import appearance, detector, images
from sessvar_cli.modalities.face.crops import usable_eyes
from sessvar_cli.modalities.modality import Modality

log = logging.getLogger(__name__)


class Faces(Modality):
    name = "face"
    plural = "images"
    suffixes = images.SUFFIXES
    recipe: ClassVar[Mapping[str, Any]] = {"extends": "faces"}
    pretrained_recipe = "faces-pretrained"
    front_ends: ClassVar[Mapping[str, str]] = {"vectors": "dct", "frames": "pixels"}
    marked = True
    traits = appearance.TRAITS

    def decode(self, data: bytes) -> Image:
        return images.decode(data)

    def decoder_version(self, file: str) -> int:
        return 2 if images.may_be_deep_or_paged(file) else 1

    def from_array(self, array: Array) -> Image:
        return images.from_array(array)

    def is_blank(self, decoded: Image) -> bool:
        return not np.ptp(crop.grey(decoded))

    def measure(self, decoded: Image, marks: Marks | None, config: Config) -> Arrays:
        if config.cropped:
            return appearance.measure(crop.resize(decoded, appearance.FRAME))
        return appearance.measure(crop.crop(decoded, usable_eyes(decoded, marks), appearance.FRAME, antialias=True))

    def needs_marks(self, config: Config) -> bool:
        return not config.cropped

    def find_marks(self, decoded: Image, name: str = "the image") -> Marks:
        if not (found := detector.detect(decoded)):
            raise ValueError("no face was found in it")
        if found.faces > 1:
            log.warning("There are %d faces in %s. The large, central one is taken.", found.faces, name)
        return found.eyes

    def check_marks(self, marks: Marks) -> None:
        images.check_eyes(marks)

    def same_place(self, one: Marks | None, other: Marks | None) -> bool:
        """Two faces in one photo are further apart than the eyes of either."""
        if not one or not other:
            return True
        eyes = np.reshape([one, other], (2, 2, 2))  # face, eye, axis
        middles = eyes.mean(1)
        eye_distances = np.linalg.norm(eyes[:, 1] - eyes[:, 0], axis=1)
        return bool(np.linalg.norm(middles[1] - middles[0]) < eye_distances.max())
