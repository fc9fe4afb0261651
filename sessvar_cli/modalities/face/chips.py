"""The colour crops that pretrained face networks take."""

import math
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.frontend.crop import Similarity, warp
from sessvar_cli.modalities.face import detector
from sessvar_cli.modalities.face.crops import usable_eyes

# Where dlib's 150-pixel chip has its five landmarks, and the pupils that go with them.
DLIB_LANDMARKS = np.array([110.957 + 46.350j, 89.606 + 47.897j, 37.058 + 46.373j, 58.409 + 47.906j, 74.011 + 87.780j])
DLIB_EYES = (47.7, 46.0, 100.3, 46.0)
GREY = 0.45  # of white: the mean level to which a darker face is brightened


@dataclass(frozen=True)
class Chip:
    """A square of RGB values, (pixel - offset) / scale, with the eyes at fixed places."""

    side: int
    eyes: Marks
    offset: float = 0
    scale: float = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.side, self.side

    def cut(self, image: Image, eyes: Marks | None, by_landmarks: bool, brighten: bool = False) -> Array:
        """Aligned by the eyes, or by the five landmarks that lie around them. ValueError says why not."""
        eyes = usable_eyes(image, eyes)
        if by_landmarks:
            from_dlib = Similarity.fit(_points(DLIB_EYES), _points(self.eyes))
            in_chip = from_dlib.origin + from_dlib.step * DLIB_LANDMARKS
            to_image = Similarity.fit(in_chip, _points(detector.landmarks(image, eyes)))
        else:
            to_image = Similarity.fit(_points(self.eyes), _points(eyes))
        pixels = np.atleast_3d(warp(image, to_image, (self.side, self.side), antialias=True, colour=True))
        if brighten:
            pixels = self._brightened(pixels)
        return np.broadcast_to((pixels.transpose(2, 0, 1) - self.offset) / self.scale, self.shape)

    def _brightened(self, pixels: Array) -> Array:
        """With the gamma that takes a dark face's mean, from brows to mouth, to a middle grey."""
        right_x, y, left_x, _ = self.eyes
        span = left_x - right_x
        rows = slice(round(y - 0.2 * span), round(y + 1.4 * span))
        columns = slice(round(right_x - span / 4), round(left_x + span / 4))
        level = max(float(pixels[rows, columns].mean()) / 255, 0.01)
        if level >= GREY:
            return pixels
        return 255 * (pixels / 255) ** (math.log(GREY) / math.log(level))


def eyes_in(crop: Image, shares: Array) -> Marks:
    return tuple((np.reshape(shares, (2, 2)) * crop.size - 0.5).ravel().tolist())


def _points(coordinates: Marks | Array) -> Array:
    return np.array(coordinates, float).ravel().view(complex)
