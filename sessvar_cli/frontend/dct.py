"""Block DCT features (section 2.1)."""

from functools import cache

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel
from sessvar_cli.kernels.simd import LANES, add_scaled, column_sums

FLAT = 1e-12  # a variance below this share of the mean square is rounding noise


def dct_features(face: Array, block_size: int, n_dct: int, step: int = 1) -> Array:
    """The normalised coefficients 1 to n_dct of every normalised block, (H, W) to (T, n_dct) in float32."""
    if block_size > min(face.shape) or n_dct >= block_size**2:
        raise ValueError(f"{n_dct} coefficients of {block_size}-pixel blocks do not fit a face {face.shape}")
    face = np.ascontiguousarray(face, np.float64)
    return _standardise(_transform(face, *_filters(block_size, n_dct), step), n_dct)


def block_centres(shape: tuple[int, int], block_size: int, step: int = 1) -> Array:
    """Each block's centre as a share of the face's height and width, (T, 2)."""
    axes = [(np.arange(0, size - block_size + 1, step) + block_size / 2) / size for size in shape]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def regions(centres: Array, grid: int) -> Array:
    """The cell of a grid x grid division of the face that holds each centre, (T,)."""
    row, column = (centres * grid + 1e-9).astype(np.uint8).T
    return row * grid + column


def zigzag(block_size: int) -> list[tuple[int, int]]:
    """(row, column) frequencies in JPEG order."""
    cells = [(row, column) for row in range(block_size) for column in range(block_size)]
    return sorted(cells, key=lambda cell: (sum(cell), cell[0] if sum(cell) % 2 else cell[1]))


@cache
def _filters(block_size: int, n_dct: int) -> tuple[Array, Array]:
    """The vertical and the horizontal cosine of each coefficient, (B, M'), padded with zeros to whole vectors.

    Scale factors are left out, since each coefficient is normalised over the image anyway.
    """
    frequencies = np.array(zigzag(block_size)[1 : n_dct + 1]).T
    phase = np.pi * (np.arange(block_size)[:, None] + 0.5) / block_size
    down, across = (np.pad(np.cos(phase * axis), [(0, 0), (0, -n_dct % LANES)]) for axis in frequencies)
    return down, across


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
def _transform(face: Array, down: Array, across: Array, step: int) -> Array:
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
def _standardise(coefficients: Array, kept: int) -> Array:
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
