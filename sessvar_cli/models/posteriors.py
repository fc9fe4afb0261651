"""The kernel behind all GMM statistics: posteriors (eq. 3) and the sums that they weight (eq. 2).

A diagonal Gaussian's log density is linear in [1, o, o^2], so one float32 product gives a tile of vectors
against every component. Only a few dozen components matter for any vector; the rest are cut before the
exponentials and the sums, which leaves the product as most of the cost.
"""

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.compiled import kernel
from sessvar_cli.simd import LANES, WORD, add_scaled, count_bits, lowest_bit, mask_above, maximum

CUT = 13.0  # a component this many nats below the best has a posterior under 2.3e-6
TILE = 192  # vectors per product: the result stays in the level 2 cache
FLUSH = 24 * TILE  # vectors that are summed in float32 before they join the float64 sums
UNROLL = 4


@kernel
def _aligned_zeros(size: int) -> Array:
    """Float32 zeros that start on a cache line, so that no vector store straddles two."""
    spare = np.zeros(size + LANES, np.float32)
    skip = (LANES - np.int64(spare.ctypes.data) // 4 % LANES) % LANES
    return spare[skip : skip + size]


@kernel
def _expand(vectors: Array, centre: Array, powers: Array) -> None:
    """Fill powers (T, 1 + 2M) with [1, o, o^2], o measured from the centre."""
    dims = len(centre)
    for t in range(len(vectors)):
        vector, linear, square = vectors[t], powers[t, 1 : 1 + dims], powers[t, 1 + dims :]
        powers[t, 0] = 1
        for m in range(dims):
            linear[m] = vector[m] - centre[m]
        for m in range(dims):
            square[m] = linear[m] * linear[m]


@kernel
def _select(logs: Array, t: int, floor: float, chosen: Array) -> int:
    """List the columns of logs[t] that reach the floor, and return how many there are."""
    found = 0
    for start in range(0, logs.shape[1], WORD):
        mask = mask_above(logs, t * logs.shape[1] + start, floor)
        slot, found = found, found + count_bits(mask)
        while True:  # writing a few entries too many is cheaper than a mispredicted branch for each
            for k in range(UNROLL):
                chosen[np.uint64(slot + k)] = start + lowest_bit(mask)
                mask &= mask - 1
            slot += UNROLL
            if mask == 0:
                break
    return found


@kernel
def _exponentiate(values: Array) -> None:
    """exp in place for -CUT <= values <= 0, as a short series in values / 32 squared five times."""
    for i in range(len(values)):
        x, y = values[i] * np.float32(1 / 32), np.float32(1 / 720)
        for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
            y = y * x + np.float32(coefficient)
        for _ in range(5):
            y *= y
        values[i] = y


@kernel
def weighted_sums(
    vectors: Array, centre: Array, natural: Array, cut: float, width: int, regions: Array, counts: Array
) -> tuple[Array, float]:
    """Posterior-weighted sums of the first `width` of [1, o, o^2], and the total log-likelihood.

    vectors (T, M); centre (M,); natural (1 + 2M, C'), C' being a multiple of WORD. The sums are (C', width).
    Posteriors are also added to counts (G, C') in row regions[t], unless regions is empty.
    """
    terms, components = natural.shape
    stride = -(-width // LANES) * LANES
    spare = np.zeros(TILE * terms + LANES, np.float32)  # add_scaled reads past the end of the last row
    powers = spare[: TILE * terms].reshape(TILE, terms)
    logs = _aligned_zeros(TILE * components).reshape(TILE, components)
    recent = _aligned_zeros(components * stride).reshape(components, stride)
    sums = np.zeros((components, width))
    chosen = np.empty(TILE * components + UNROLL, np.uint32)
    weights = np.empty(TILE * components, np.float32)
    ends = np.zeros(TILE + 1, np.int64)
    log_likelihood = 0.0

    for first in range(0, len(vectors), TILE):
        size = min(TILE, len(vectors) - first)
        _expand(vectors[first : first + size], centre, powers)
        np.dot(powers[:size], natural, logs[:size])

        for t in range(size):
            best = maximum(logs, t * components, components // WORD)
            log_likelihood += best
            ends[t + 1] = ends[t] + _select(logs, t, best - cut, chosen[ends[t] :])
            for i in range(np.uint64(ends[t]), np.uint64(ends[t + 1])):
                weights[i] = logs[t, chosen[i]] - best
        _exponentiate(weights[: ends[size]])

        for t in range(size):
            entries = range(np.uint64(ends[t]), np.uint64(ends[t + 1]))
            total = np.float32(0)
            for i in entries:
                total += weights[i]
            log_likelihood += np.log(total)
            scale = np.float32(1) / total
            for lane in range(0, stride, LANES):
                for i in entries:
                    add_scaled(recent, chosen[i] * stride + lane, spare, t * terms + lane, weights[i] * scale)
            if len(regions):
                region = counts[regions[first + t]]
                for i in entries:
                    region[chosen[i]] += weights[i] * scale

        if (first + size) % FLUSH == 0 or first + size == len(vectors):
            for c in range(components):
                for k in range(width):
                    sums[c, k] += recent[c, k]
            recent[:] = 0
    return sums, log_likelihood
