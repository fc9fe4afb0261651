"""Tan and Triggs' illumination normalisation, with the constants of the paper's experiments."""

import numpy as np

from sessvar_cli.arrays import Array, BadArgument, checked

GAMMA, SIGMAS, KERNEL, ALPHA, LIMIT = 0.2, (1.0, 2.0), (11, 11), 0.1, 10.0
ROUNDING = 1e-12  # what the band-pass leaves of a flat area, which the equalisation must not scale up


def tan_triggs(face: Array) -> Array:
    """Gamma correction, a difference of Gaussians, and contrast equalisation.

    Args:
        face: A grey image (H, W), with no negative pixel.

    Returns:
        The normalised image (H, W), in float64 and between -10 and 10.
    """
    import cv2

    face = checked(face, "face", "H", "W")
    if face.min() < 0:
        raise BadArgument("a face has no negative pixels")
    bright = face.astype(np.float64) ** GAMMA
    narrow, wide = (cv2.GaussianBlur(bright, KERNEL, sigma, borderType=cv2.BORDER_REFLECT) for sigma in SIGMAS)
    band = narrow - wide
    band[np.abs(band) < ROUNDING] = 0
    if not band.any():
        return band
    power = np.abs(band) ** ALPHA
    first = power.mean()
    second = np.minimum(LIMIT**ALPHA, power / first).mean()
    return LIMIT * np.tanh(band / ((first * second) ** (1 / ALPHA) * LIMIT))
