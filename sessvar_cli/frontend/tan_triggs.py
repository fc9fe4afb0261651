"""Tan and Triggs' illumination normalisation, with the constants of the paper's experiments."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sessvar_cli.arrays import Array

GAMMA, SIGMAS, RADIUS, ALPHA, LIMIT = 0.2, (1.0, 2.0), 5, 0.1, 10.0
ROUNDING = 1e-12  # what the band-pass leaves of a flat area, which the equalisation must not scale up


def tan_triggs(face: Array) -> Array:
    """Gamma correction, a difference of Gaussians, and contrast equalisation of an image (H, W) >= 0."""
    bright = np.asarray(face, np.float64) ** GAMMA
    narrow, wide = (_blur(len(face), sigma) @ bright @ _blur(face.shape[1], sigma).T for sigma in SIGMAS)
    band = narrow - wide
    band[np.abs(band) < ROUNDING] = 0
    if not band.any():
        return band
    power = np.abs(band) ** ALPHA
    first = power.mean()
    second = np.minimum(LIMIT**ALPHA, power / first).mean()
    return LIMIT * np.tanh(band / ((first * second) ** (1 / ALPHA) * LIMIT))


@cache
def _blur(size: int, sigma: float) -> Array:
    """A one-dimensional Gaussian filter as a matrix; the border repeats as in `d c b a | a b c d`."""
    taps = np.exp(-0.5 * (np.arange(-RADIUS, RADIUS + 1) / sigma) ** 2)
    padded = np.pad(np.eye(size), [(RADIUS, RADIUS), (0, 0)], mode="symmetric")
    return sliding_window_view(padded, len(taps), axis=0) @ (taps / taps.sum())
