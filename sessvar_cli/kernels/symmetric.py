"""Stacks of small symmetric positive definite matrices, stored as packed lower triangles."""

from math import isqrt

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel
from sessvar_cli.kernels.simd import LANES, add_scaled

DIRECT = 48  # the largest order that is inverted by elimination
TOLERANCE = 1e-4
CHUNK_BYTES = 1 << 20  # of full matrices in hand at once


@kernel
def pack(full: Array) -> Array:
    """(S, R, R) to (S, R(R + 1) / 2)"""
    count, order, _ = full.shape
    packed = np.empty((count, order * (order + 1) // 2), full.dtype)
    for s in range(count):
        for i in range(order):
            row, into = full[s, i], packed[s, i * (i + 1) // 2 :]
            for j in range(i + 1):
                into[j] = row[j]
    return packed


def unpack(packed: Array) -> Array:
    """(S, R(R + 1) / 2) to (S, R, R)"""
    return _unpack(packed, isqrt(2 * packed.shape[1]))


@kernel
def _unpack(packed: Array, order: int) -> Array:
    full = np.empty((len(packed), order, order), packed.dtype)
    for s in range(len(packed)):
        for i in range(order):
            row, matrix = packed[s, i * (i + 1) // 2 :], full[s]
            for j in range(i + 1):
                matrix[i, j] = row[j]
            for j in range(i):
                matrix[j, i] = row[j]
    return full


@kernel
def add_outer(packed: Array, vectors: Array) -> None:
    """Add v v' to each packed matrix, for vectors (S, R)."""
    for s in range(len(packed)):
        vector = vectors[s]
        for i in range(len(vector)):
            into, factor = packed[s, i * (i + 1) // 2 :], vector[i]
            for j in range(i + 1):
                into[j] += factor * vector[j]


def diagonal(order: int) -> Array:
    """Where a packed matrix has its diagonal."""
    return np.arange(1, order + 1).cumsum() - 1


def chunks(packed: Array) -> list[slice]:
    """Slices of a packed stack that fit the cache once unpacked."""
    step = max(1, CHUNK_BYTES // max(1, 2 * packed.shape[1] * packed.itemsize))
    return [slice(start, start + step) for start in range(0, len(packed), step)]


def invert(full: Array) -> tuple[Array, Array]:
    """The inverses of (S, R, R), which may overwrite it, and whether each is sound.

    Float32 takes a fast route that loses accuracy on ill-conditioned matrices, so it is checked on a vector.
    """
    if full.dtype == np.float64:
        return np.linalg.inv(full), np.ones(len(full), bool)
    probe = np.cos(np.arange(full.shape[-1], dtype=np.float32) ** 2)
    image = full @ probe
    error = (_schur(full) @ image[..., None])[..., 0] - probe
    return full, np.abs(error).max(1) < TOLERANCE


def _schur(full: Array) -> Array:
    """Invert in place by Schur complements, which turn nearly all the work into matrix products."""
    if full.shape[-1] <= DIRECT:
        return _eliminate(full)
    half = full.shape[-1] // 2
    a, b, c, d = full[:, :half, :half], full[:, :half, half:], full[:, half:, :half], full[:, half:, half:]
    solved = c @ _schur(a)
    d -= solved @ b
    np.negative(_schur(d) @ solved, out=c)
    b[:] = c.mT
    a -= b @ solved
    return full


@kernel
def _eliminate(full: Array) -> Array:
    """Gauss-Jordan elimination in place. Positive definite matrices need no pivoting."""
    count, order, _ = full.shape
    stride = -(-order // LANES) * LANES
    work, pivot_row = np.zeros((order, stride), full.dtype), np.zeros(stride, full.dtype)
    factors = np.empty(order, full.dtype)
    for s in range(count):
        for i in range(order):
            for j in range(order):
                work[i, j] = full[s, i, j]
        for k in range(order):
            for i in range(order):
                factors[i], work[i, k] = -work[i, k], 0
            work[k, k] = 1
            scale = -1 / factors[k]
            for j in range(stride):
                pivot_row[j], work[k, j] = work[k, j] * scale, 0
            factors[k] = 1
            for lane in range(0, stride, LANES):
                for i in range(order):
                    add_scaled(work, i * stride + lane, pivot_row, lane, factors[i])
        for i in range(order):
            for j in range(order):
                full[s, i, j] = work[i, j]
    return full
