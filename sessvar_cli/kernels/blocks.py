"""The DCT of every block of an image, as a separable filter."""

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import inlined, kernel
from sessvar_cli.kernels.simd import Vector, aligned, at, load, store, zeros

GROUP = 16  # coefficients that are computed together
FLAT = 1e-12  # a variance below this share of the mean square is rounding noise


def transform(face: Array, down: Array, across: Array, step: int, kept: int, appended: Array) -> Array:
    """Each block's first `kept` coefficients and then its row of `appended`, (T, kept + A) in float32.

    A block is divided by its deviation; its mean reaches only the coefficient that is dropped. Each coefficient gets
    zero mean and unit variance over the face, or is zero if it does not vary. The filters are (B, whole GROUPs).
    """
    size, width = down.shape
    shape = [(side - size) // step + 1 for side in face.shape]
    blocks = shape[0] * shape[1]
    inverse = np.empty(shape)
    _inverse_deviations(face, size, step, np.empty((2, face.shape[1])), inverse)

    dims = kept + appended.shape[1]
    flat = np.empty(blocks * dims + width, np.float32)  # a row's last group runs on into the next row
    sums = aligned((2, width), np.float64)
    _filter(face, down, across, step, inverse, aligned((face.shape[1], width), np.float64), flat, dims, sums)

    mean, square = sums[:, :kept] / blocks
    variance = square - mean**2
    varies = variance > FLAT * (square + 1)
    features = flat[: blocks * dims].reshape(blocks, dims)
    _standardise(features, mean.astype(np.float32), (varies / np.sqrt(variance + ~varies)).astype(np.float32), appended)
    return features


@kernel
def _inverse_deviations(face: Array, size: int, step: int, lines: Array, inverse: Array) -> None:
    """One over each block's standard deviation; zero for a flat block."""
    width = face.shape[1]
    for y in range(len(inverse)):
        for x in range(width):
            lines[0, x] = lines[1, x] = 0
        for i in range(y * step, y * step + size):
            for x in range(width):
                lines[0, x] += at(face, i * width + x)
                lines[1, x] += at(face, i * width + x) ** 2
        for x in range(inverse.shape[1]):
            mean = square = 0.0
            for j in range(x * step, x * step + size):
                mean += at(lines, j)
                square += at(lines, width + j)
            mean /= size * size
            square /= size * size
            variance = square - mean * mean
            inverse[y, x] = 1 / np.sqrt(variance) if variance > FLAT * square + FLAT**2 else 0.0


@kernel
def _filter(
    face: Array, down: Array, across: Array, step: int, scale: Array, lines: Array, flat: Array, dims: int, sums: Array
) -> None:
    """Fill the rows of `flat`, and add them and their squares to `sums`. `lines` takes the vertical pass."""
    size, width = down.shape
    rows, columns = scale.shape
    zero = zeros(down, GROUP)
    for y in range(rows):
        for x in range(len(lines)):
            for group in range(0, width, GROUP):
                line = zero
                for i in range(size):
                    line += load(zero, down, i * width + group) * at(face, (y * step + i) * len(lines) + x)
                store(lines, x * width + group, line)
        for x in range(columns):
            for group in range(0, width, GROUP):
                values = zero
                for j in range(size):
                    values += load(zero, lines, (x * step + j) * width + group) * load(zero, across, j * width + group)
                values = values * scale[y, x]
                store(flat, (y * columns + x) * dims + group, values)
                _add(sums, group, values)
                _add(sums, width + group, values * values)


@inlined
def _add(sums: Array, index: int, values: Vector) -> None:
    store(sums, index, load(values, sums, index) + values)


@kernel
def _standardise(features: Array, mean: Array, scale: Array, appended: Array) -> None:
    for t in range(len(features)):
        for k in range(len(mean)):
            features[t, k] = (features[t, k] - mean[k]) * scale[k]
        for k in range(appended.shape[1]):
            features[t, np.uint64(len(mean) + k)] = appended[t, k]
