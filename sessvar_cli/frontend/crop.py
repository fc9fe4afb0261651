"""Geometric normalisation of a face (section 2.1)."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.kernels.compiled import kernel

Eyes = Marks  # x and y of the person's right eye (the smaller x), then of the left


class Frame(NamedTuple):
    """The size of a crop, and where the eyes go in it."""

    height: int = 80
    width: int = 64
    eye_row: float = 16
    eye_distance: float = 33


PAPER = Frame()
MAX_POINTS = 12  # along each side of a pixel


def crop(image: Image.Image, eyes: Eyes, frame: Frame = PAPER, antialias: bool = False) -> Array:
    """One bilinear similarity warp of the grey image; zero outside it.

    With `antialias`, each pixel is the mean of a grid of points about one source pixel apart.
    """
    right, left = complex(*eyes[:2]), complex(*eyes[2:])
    step = (left - right) / frame.eye_distance
    origin = right - step * complex((frame.width - 1 - frame.eye_distance) / 2, frame.eye_row)
    corners = [origin + step * complex(x, y) for x in (-1, frame.width) for y in (-1, frame.height)]
    xs, ys = [corner.real for corner in corners], [corner.imag for corner in corners]
    x0, x1 = (min(max(int(x), 0), image.width) for x in (min(xs), max(xs) + 2))
    y0, y1 = (min(max(int(y), 0), image.height) for y in (min(ys), max(ys) + 2))
    points = min(max(1, round(abs(step))), MAX_POINTS) if antialias else 1
    return _warp(grey(image.crop((x0, y0, x1, y1))), origin - complex(x0, y0), step, frame.height, frame.width, points)


def resize(image: Image.Image, frame: Frame = PAPER) -> Array:
    """Bring an image that is a face crop already to the frame's size."""
    resized = Image.fromarray(grey(image)).resize((frame.width, frame.height), Image.Resampling.BILINEAR)
    return np.asarray(resized, np.float64)


def grey(image: Image.Image) -> Array:
    """(H, W) in float32. RGB becomes 0.299 R + 0.587 G + 0.114 B, rounded, which Pillow only approximates."""
    if image.mode != "RGB":
        return np.array(image, np.float32)
    return _luminance(np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8)).reshape(image.height, image.width)


@kernel
def _luminance(rgbx: Array) -> Array:
    levels = np.empty(len(rgbx) // 4, np.float32)
    for i in range(len(levels)):
        thousandths = np.uint32(299 * rgbx[4 * i] + 587 * rgbx[4 * i + 1] + 114 * rgbx[4 * i + 2] + 500)
        levels[i] = np.uint32(thousandths // np.uint32(1000))
    return levels


@kernel
def _warp(image: Array, origin: complex, step: complex, height: int, width: int, points: int) -> Array:
    rows, columns = image.shape
    padded = np.zeros((rows + 2, columns + 2), np.float32)
    for row in range(rows):
        for column in range(columns):
            padded[row + 1, column + 1] = image[row, column]
    face, fine = np.zeros((height, width)), step / points
    first = origin + (1 + 1j) - fine * (1 + 1j) * (points - 1) / 2
    for i in range(height * points):
        for offset in range(points):
            for j in range(width):
                source = first + fine * complex(j * points + offset, i)
                if 0 <= source.imag < rows + 1 and 0 <= source.real < columns + 1:
                    y, x, one = np.uint64(source.imag), np.uint64(source.real), np.uint64(1)
                    down, across = source.imag - y, source.real - x
                    top = (1 - across) * padded[y, x] + across * padded[y, x + one]
                    bottom = (1 - across) * padded[y + one, x] + across * padded[y + one, x + one]
                    face[i // points, j] += (1 - down) * top + down * bottom
    return face / points**2
