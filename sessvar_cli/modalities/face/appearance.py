"""What a packed model measures of a face crop, to tell whether it is like those that it knows."""

import cv2
import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.frontend.crop import Frame
from sessvar_cli.modalities.modality import Trait

FRAME = Frame(height=48, width=40, eye_row=17, eye_distance=18)
CELL = 4  # pixels on the side of a square whose edges are pooled
INNER = np.s_[8:40, 6:34]  # from the brows to the mouth
DARK = 4  # grey levels: differences below about this are the sensor's

TRAITS = {
    "contrast": Trait(np.log(4), low="it is blank, or far darker or paler than the model's images"),
    "detail": Trait(
        np.log(1.5),
        low="it is far smoother than the model's images",
        high="it is noise, or far grainier than the model's images",
    ),
    "layout": Trait(0.2, low="it shows no face, or none placed as in the model's images", pattern=True),
    "sharpness": Trait(0.1, low="it is more blurred, or its face is smaller, than in the model's images"),
}


def measure(face: Array) -> Arrays:
    """Of a grey crop in `FRAME`."""
    contrast = face.std() + 0.01
    detail = np.hypot(np.diff(face, axis=0).std(), np.diff(face, axis=1).std()) + 0.01
    return {
        "contrast": np.log([contrast]),
        "detail": np.log([detail / contrast]),
        "layout": _edges(face),
        "sharpness": np.log([_sharpness(face)]),
    }


def _sharpness(face: Array) -> float:
    """The strength of the finest details, against that of those an octave coarser."""
    finest = face - _blurred(face, 0.6)
    coarser = _blurred(face, 0.8) - _blurred(face, 1.6)
    return (finest[INNER].std() + 0.01) / (coarser[INNER].std() + 0.01)


def _blurred(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _edges(face: Array) -> Array:
    """A unit vector of each cell's edge direction, orientation and strength, relative to the contrast nearby."""
    down, across = np.gradient(np.log(face + DARK))
    size = np.hypot(across, down)
    strength = size / (_blurred(size, CELL) + 1e-3)
    direction = (across + 1j * down) / (size + 1e-6)
    signed = strength * direction
    unsigned = signed * direction  # twice the angle, so that light from the other side changes nothing
    channels = np.dstack([signed.real, signed.imag, unsigned.real, unsigned.imag, strength])
    cells = _blurred(channels, CELL / 2)[CELL // 2 :: CELL, CELL // 2 :: CELL]
    pattern = (cells - cells.mean((0, 1))).ravel()
    return pattern / max(np.linalg.norm(pattern), 1e-3)
