"""Stacks of small symmetric positive definite matrices, stored as packed lower triangles."""

from math import isqrt

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel
from sessvar_cli.kernels.simd import LANES, aligned, load, store, zeros

DIRECT = 48  # the largest order that is inverted by elimination
TOLERANCE = 1e-4
CHUNK_BYTES = 1 << 20  # of full matrices in hand at once


def pack(full: Array) -> Array:
    """(S, R, R) to (S, R(R + 1) / 2)"""
    count, order, _ = full.shape
    packed = np.empty((count, order * (order + 1) // 2), full.dtype)
    _pack(np.ascontiguousarray(full), packed)
    return packed


@kernel
def _pack(full: Array, packed: Array) -> None:
    for s in range(len(full)):
        for i in range(full.shape[1]):
            for j in range(i + 1):
                packed[s, np.uint64(i * (i + 1) // 2 + j)] = full[s, i, j]


def unpack(packed: Array) -> Array:
    """(S, R(R + 1) / 2) to (S, R, R)"""
    order = isqrt(2 * packed.shape[1])
    full = np.empty((len(packed), order, order), packed.dtype)
    _unpack(np.ascontiguousarray(packed), full)
    return full


@kernel
def _unpack(packed: Array, full: Array) -> None:
    for s in range(len(full)):
        for i in range(full.shape[1]):
            for j in range(i + 1):
                full[s, i, j] = packed[s, np.uint64(i * (i + 1) // 2 + j)]
            for j in range(i):
                full[s, j, i] = packed[s, np.uint64(i * (i + 1) // 2 + j)]


@kernel
def add_outer(packed: Array, vectors: Array) -> None:
    """Add v v' to each packed matrix, for vectors (S, R)."""
    for s in range(len(packed)):
        for i in range(vectors.shape[1]):
            factor = vectors[s, i]
            for j in range(i + 1):
                packed[s, np.uint64(i * (i + 1) // 2 + j)] += factor * vectors[s, j]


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


def _eliminate(full: Array) -> Array:
    """Invert in place by Gauss-Jordan elimination. Positive definite matrices need no pivoting."""
    count, order, _ = full.shape
    for start in range(0, count, LANES):
        some = full[start : start + LANES]
        across = aligned((order, order, LANES))
        across[..., : len(some)] = some.transpose(1, 2, 0)
        across[..., len(some) :] = across[..., :1]
        _sweep(across)
        some[:] = across[..., : len(some)].transpose(2, 0, 1)
    return full


@kernel
def _sweep(matrices: Array) -> None:
    """Invert (R, R, LANES): one matrix in each lane. Only the lower triangle is read, and the upper is scratch."""
    order = len(matrices)
    zero = zeros(matrices, LANES)
    row = order * LANES
    for k in range(order):
        inverse = (zero + 1) / load(zero, matrices, k * row + k * LANES)
        for j in range(k + 1, order):  # row k, whole
            store(matrices, k * row + j * LANES, load(zero, matrices, j * row + k * LANES))
        for i in range(order):
            if i != k:
                factor = load(zero, matrices, k * row + i * LANES) * inverse
                for j in range(0, (i + 1) * LANES, LANES):
                    entry = load(zero, matrices, i * row + j) - factor * load(zero, matrices, k * row + j)
                    store(matrices, i * row + j, entry)
        for j in range(order):
            scaled = load(zero, matrices, k * row + j * LANES) * inverse
            store(matrices, max(j, k) * row + min(j, k) * LANES, scaled)
        store(matrices, k * row + k * LANES, zero - inverse)
    for i in range(order):
        for j in range(i + 1):
            entry = zero - load(zero, matrices, i * row + j * LANES)
            store(matrices, i * row + j * LANES, entry)
            store(matrices, j * row + i * LANES, entry)
