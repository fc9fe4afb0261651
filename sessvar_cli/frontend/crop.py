"""Geometric normalisation of a face (section 2.1). A point is a complex number, x + iy."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from sessvar_cli.arrays import Array, Marks

Eyes = Marks  # x and y of the person's right eye (the smaller x), then of the left
MAX_POINTS = 12  # along each side of a pixel
HALF = np.float32(0.5005)  # sums of thousandths that end in .5 round up, whatever float32 made of them


class Frame(NamedTuple):
    """The size of a crop, and where the eyes go in it."""

    height: int = 80
    width: int = 64
    eye_row: float = 16
    eye_distance: float = 33


PAPER = Frame()


class Similarity(NamedTuple):
    """The crop's pixel p lies at origin + step p in the image."""

    origin: complex
    step: complex

    @classmethod
    def fit(cls, in_crop: Array, in_image: Array) -> "Similarity":
        """By least squares, which is exact for two points."""
        centred = in_crop - in_crop.mean()
        step = np.vdot(centred, in_image) / np.vdot(centred, centred)
        return cls(in_image.mean() - step * in_crop.mean(), step)

    def box(self, shape: tuple[int, int], size: tuple[int, int]) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of all that a crop of this shape reads, within an image of this size."""
        corners = self.origin + self.step * np.array([complex(x, y) for x in (-1, shape[1]) for y in (-1, shape[0])])
        left, right = np.clip([corners.real.min(), corners.real.max() + 2], 0, size[0]).astype(int).tolist()
        top, bottom = np.clip([corners.imag.min(), corners.imag.max() + 2], 0, size[1]).astype(int).tolist()
        return left, top, right, bottom


def crop(image: Image.Image, eyes: Eyes, frame: Frame = PAPER, antialias: bool = False) -> Array:
    """The grey face (H, W), with its eyes where the frame puts them."""
    right = complex((frame.width - 1 - frame.eye_distance) / 2, frame.eye_row)
    similarity = Similarity.fit(np.array([right, right + frame.eye_distance]), np.array(eyes, float).view(complex))
    return warp(image, similarity, (frame.height, frame.width), antialias).astype(np.float64)


def warp(
    image: Image.Image, to_image: Similarity, shape: tuple[int, int], antialias: bool, colour: bool = False
) -> Array:
    """One bilinear warp, in float32; zero outside the image.

    With `antialias`, each pixel is the mean of a grid of points about one source pixel apart.
    """
    import cv2

    box = to_image.box(shape, image.size)
    part = image.crop(box)
    if not (part.width and part.height):
        return np.zeros(shape, np.float32)
    points = min(max(1, round(abs(to_image.step))), MAX_POINTS) if antialias else 1
    step = to_image.step / points
    first = to_image.origin - complex(*box[:2]) - step * (1 + 1j) * (points - 1) / 2
    matrix = np.array([[step.real, -step.imag, first.real], [step.imag, step.real, first.imag]])
    pixels = np.asarray(part).astype(np.float32) if colour else grey(part)
    height, width = shape
    fine = cv2.warpAffine(
        pixels, matrix, (width * points, height * points), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    return cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)


def resize(image: Image.Image, frame: Frame = PAPER) -> Array:
    """Bring an image that is a face crop already to the frame's size.

    The filter is a triangle as wide as the reduction, which OpenCV lacks, and with which packed models were trained.
    """
    resized = Image.fromarray(grey(image)).resize((frame.width, frame.height), Image.Resampling.BILINEAR)
    return np.asarray(resized, np.float64)


def grey(image: Image.Image) -> Array:
    """(H, W) in float32. RGB becomes 0.299 R + 0.587 G + 0.114 B, rounded, which 8-bit arithmetic only approximates."""
    import cv2

    pixels = np.asarray(image).astype(np.float32)
    return pixels if pixels.ndim == 2 else np.floor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) + HALF)
