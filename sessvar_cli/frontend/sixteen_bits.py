"""Waveforms as 16-bit integers, with a step that suits each one's peak. Sixteen-bit recordings lose nothing."""

import numpy as np

from sessvar_cli.arrays import Array

LIMIT = 2**15


def packed(wave: Array) -> tuple[Array, np.float32]:
    """The integers, and the power of two that one of them stands for."""
    peak = max(wave.max(initial=0), -wave.min(initial=0) * (1 - 1 / LIMIT))  # integers reach one further down
    step = np.float32(2.0 ** np.frexp(peak)[1] / LIMIT)
    return np.round(wave / step).clip(-LIMIT, LIMIT - 1).astype(np.int16), step


def rounded(wave: Array) -> Array:
    """As it will be read back."""
    integers, step = packed(wave)
    return integers * step
