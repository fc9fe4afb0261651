"""The DCT of every block of an image, as a separable filter."""

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel
from sessvar_cli.kernels.simd import LANES, add_scaled, column_sums

FLAT = 1e-12  # a variance below this share of the mean square is rounding noise


@kernel
def _inverse_deviations(face: Array, size: int, step: int) -> Array:
    """One over each block's standard deviation; zero for a flat block."""
    rows, columns = (face.shape[0] - size) // step + 1, (face.shape[1] - size) // step + 1
    inverse = np.zeros((rows, columns))
    for y in range(rows):
        sums, squares = np.zeros(face.shape[1]), np.zeros(face.shape[1])
        for i in range(size):
            line = face[y * step + i]
            for x in range(len(line)):
                sums[x] += line[x]
                squares[x] += line[x] ** 2
        for x in range(columns):
            mean = square = 0.0
            for j in range(x * step, x * step + size):
                mean += sums[np.uint64(j)]
                square += squares[np.uint64(j)]
            mean, square = mean / size**2, square / size**2
            if square - mean**2 > FLAT * square + FLAT**2:
                inverse[y, x] = 1 / np.sqrt(square - mean**2)
    return inverse


@kernel
def transform(face: Array, down: Array, across: Array, step: int) -> Array:
    """The DCT as a separable filter, (T, M'). A block's mean reaches only the coefficient that is dropped."""
    size, width = down.shape
    scale = _inverse_deviations(face, size, step)
    rows, columns = scale.shape
    lines = np.zeros((len(face), width))
    coefficients = np.empty((rows * columns, width))
    for x in range(columns):
        lines[:] = 0
        for j in range(size):
            for y in range(len(face)):
                for lane in range(0, width, LANES):
                    add_scaled(lines, y * width + lane, across, j * width + lane, face[y, x * step + j])
        for y in range(rows):
            for lane in range(0, width, LANES):
                target, source = (y * columns + x) * width + lane, y * step * width + lane
                column_sums(coefficients, target, lines, source, down, lane, scale[y, x])
    return coefficients


@kernel
def standardise(coefficients: Array, kept: int) -> Array:
    """Zero mean and unit variance for each of the first columns; zeros for one that does not vary."""
    count, width = coefficients.shape
    mean, square = np.zeros(width), np.zeros(width)
    for t in range(count):
        for k in range(width):
            mean[k] += coefficients[t, k]
            square[k] += coefficients[t, k] ** 2
    mean, square = mean / count, square / count
    variance = square - mean**2
    scale = np.where(variance > FLAT * (square + 1), 1 / np.sqrt(variance), 0.0)
    features = np.empty((count, kept), np.float32)
    for t in range(count):
        for k in range(kept):
            features[t, k] = (coefficients[t, k] - mean[k]) * scale[k]
    return features
