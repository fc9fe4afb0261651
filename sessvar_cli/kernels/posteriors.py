"""The kernel behind all GMM statistics: posteriors (eq. 3) and the sums that they weight (eq. 2).

A diagonal Gaussian's log density is linear in [1, o, o^2], so one float32 product gives a tile of vectors
against every component. Only a few dozen components matter for any vector; the rest are cut before the
exponentials and the sums, which leaves the product as most of the cost.
"""

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import kernel
from sessvar_cli.kernels.simd import LANES, WORD, add_scaled, count_bits, lowest_bit, mask_above, maximum

CUT = 13.0  # a component this many nats below the best has a posterior under 2.3e-6
TILE = 112  # vectors per product, against WORD components: all three matrices stay in the nearest cache
FLUSH = 36 * TILE  # vectors that are summed in float32 before they join the float64 sums
UNROLL = 4


@kernel
def aligned_zeros(size: int) -> Array:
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
def _select(logs: Array, t: int, floor: float, chosen: Array, found: int) -> int:
    """Append to chosen[:found] the flat index of each of vector t's logs that reaches the floor."""
    for panel in range(len(logs)):
        start = (panel * TILE + t) * WORD
        mask = mask_above(logs, start, floor)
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

    vectors (T, M); centre (M,); natural (panels, 1 + 2M, WORD). The sums are (C', width), C' = panels x WORD.
    Posteriors are also added to counts (G, C') in row regions[t], or in row 0 if regions is empty.
    """
    panels, terms, _ = natural.shape
    components = panels * WORD
    stride = -(-width // LANES) * LANES
    spare = np.zeros(TILE * terms + LANES, np.float32)  # add_scaled reads past the end of the last row
    powers = spare[: TILE * terms].reshape(TILE, terms)
    flat_logs = aligned_zeros(TILE * components)
    logs = flat_logs.reshape(panels, TILE, WORD)
    recent = aligned_zeros(components * stride).reshape(components, stride)
    sums = np.zeros((components, width))
    chosen = np.empty(TILE * components + UNROLL, np.uint32)
    weights = np.empty(TILE * components, np.float32)
    ends, bests = np.zeros(TILE + 1, np.int64), np.empty(TILE, np.float32)
    log_likelihood = 0.0

    for first in range(0, len(vectors), TILE):
        size = min(TILE, len(vectors) - first)
        _expand(vectors[first : first + size], centre, powers)
        for panel in range(panels):
            np.dot(powers[:size], natural[panel], logs[panel, :size])

        for t in range(size):
            best = maximum(logs, t * WORD, panels, TILE)
            log_likelihood += best
            ends[t + 1] = _select(logs, t, best - cut, chosen, ends[t])
            bests[t] = best
        for t in range(size):
            for i in range(np.uint64(ends[t]), np.uint64(ends[t + 1])):
                weights[i] = flat_logs[chosen[i]] - bests[t]
        for i in range(ends[size]):
            chosen[i] = chosen[i] // np.uint32(TILE * WORD) * np.uint32(WORD) + chosen[i] % np.uint32(WORD)
        _exponentiate(weights[: ends[size]])

        for t in range(size):
            entries = range(np.uint64(ends[t]), np.uint64(ends[t + 1]))
            total = np.float32(0)
            for i in entries:
                total += weights[i]
            log_likelihood += np.log(total)
            if not width:
                continue
            region, scale = counts[regions[first + t] if len(regions) else 0], np.float32(1) / total
            for i in entries:
                posterior = weights[i] * scale
                region[chosen[i]] += posterior
                for lane in range(0, stride, LANES):
                    add_scaled(recent, chosen[i] * stride + lane, spare, t * terms + lane, posterior)

        if (first + size) % FLUSH == 0 or first + size == len(vectors):
            for c in range(components):
                for k in range(width):
                    sums[c, k] += recent[c, k]
            recent[:] = 0
    return sums, log_likelihood
