"""Geometric normalisation of a face (section 2.1)."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from sessvar_cli.arrays import Array
from sessvar_cli.compiled import kernel

Eyes = tuple[
    float, float, float, float
]  # x and y of the person's right eye (the smaller x), then of the left


class Frame(NamedTuple):
    """The size of a crop, and where the eyes go in it."""

    height: int = 80
    width: int = 64
    eye_row: float = 16
    eye_distance: float = 33


PAPER = Frame()
MAX_POINTS = 12  # along each side of a pixel


def crop(image: Array, eyes: Eyes, frame: Frame = PAPER, antialias: bool = False) -> Array:
    """One bilinear similarity warp of a grey (H, W) or RGB (H, W, 3) image; zero outside the image.

    With `antialias`, each pixel is the mean of a grid of points about one source pixel apart.
    """
    right, left = complex(*eyes[:2]), complex(*eyes[2:])
    step = (left - right) / frame.eye_distance
    origin = right - step * complex((frame.width - 1 - frame.eye_distance) / 2, frame.eye_row)
    k = min(max(1, round(abs(step))), MAX_POINTS) if antialias else 1
    origin -= step * (1 + 1j) * (k - 1) / (2 * k)
    fine = _warp(np.atleast_3d(image), origin, step / k, frame.height * k, frame.width * k)
    return fine if k == 1 else fine.reshape(frame.height, k, frame.width, k).mean((1, 3))


def resize(image: Array, frame: Frame = PAPER) -> Array:
    """Bring an image that is a face crop already to the frame's size."""
    grey = Image.fromarray(_warp(np.atleast_3d(image), 0j, 1 + 0j, *image.shape[:2]).astype(np.float32))
    return np.asarray(grey.resize((frame.width, frame.height), Image.Resampling.BILINEAR), np.float64)


@kernel
def _grey(image: Array, row: int, column: int) -> float:
    if not (0 <= row < image.shape[0] and 0 <= column < image.shape[1]):
        return 0.0
    if image.shape[2] == 1:
        return float(image[row, column, 0])
    return (
        299 * image[row, column, 0] + 587 * image[row, column, 1] + 114 * image[row, column, 2] + 500
    ) // 1000


@kernel
def _warp(image: Array, origin: complex, step: complex, height: int, width: int) -> Array:
    face = np.empty((height, width))
    for i in range(height):
        for j in range(width):
            source = origin + step * complex(j, i)
            row, column = int(np.floor(source.imag)), int(np.floor(source.real))
            down, across = source.imag - row, source.real - column
            top = (1 - across) * _grey(image, row, column) + across * _grey(image, row, column + 1)
            bottom = (1 - across) * _grey(image, row + 1, column) + across * _grey(image, row + 1, column + 1)
            face[i, j] = (1 - down) * top + down * bottom
    return face
