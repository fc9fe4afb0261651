"""Block DCT features (section 2.1)."""

import math
from functools import cache

import numpy as np

from sessvar_cli.arrays import Array, BadArgument, checked
from sessvar_cli.kernels import blocks
from sessvar_cli.kernels.simd import aligned


def dct_features(face: Array, block_size: int, n_dct: int, step: int = 1, appended: Array | None = None) -> Array:
    """The DCT of every block of a face, with each block and then each coefficient normalised.

    Args:
        face: A grey image (H, W).
        block_size: The side of a block, in pixels.
        n_dct: How many coefficients to keep, in zig-zag order, after the constant one.
        step: Pixels between blocks.
        appended: Further values (T, A) to end each vector with, such as the block's position.

    Returns:
        One float32 vector for each block, row by row, (T, n_dct + A).
    """
    face = checked(face, "face", "H", "W")
    if min(block_size, n_dct, step) < 1 or block_size > min(face.shape) or n_dct >= block_size**2:
        raise BadArgument(f"{n_dct} coefficients of {block_size}-pixel blocks do not fit a face {face.shape}")
    face = np.ascontiguousarray(face, np.float64)
    count = math.prod((side - block_size) // step + 1 for side in face.shape)
    appended = np.empty((count, 0)) if appended is None else checked(appended, "appended", count, "A")
    return blocks.transform(face, *_filters(block_size, n_dct), step, n_dct, np.ascontiguousarray(appended, np.float32))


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
    down, across = aligned((2, block_size, n_dct + -n_dct % blocks.GROUP), np.float64)
    down[:, :n_dct], across[:, :n_dct] = (np.cos(phase * axis) for axis in frequencies)
    return down, across
