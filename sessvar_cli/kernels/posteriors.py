"""The kernel behind all GMM statistics: posteriors (eq. 3) and the sums that they weight (eq. 2).

A tile of vectors lies along the SIMD lanes, and meets four components at a time. A log density takes two multiply-adds
for each dimension, as a matrix product with [o, o^2] would, but without that product's cancellation in float32. Few
components matter to a strip of neighbouring vectors, and only those reach the exponentials and the sums.
"""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.kernels.compiled import inlined, kernel
from sessvar_cli.kernels.simd import LANES, Vector, aligned, any_reaches, at, load, maximum, store, where_reaches, zeros

CUT = 13.0  # a component this many nats below the best has a posterior under 2.3e-6
TILE = 2 * LANES  # vectors at a time: two strips
ROWS = 4  # components at a time; the sums of more would not stay in AVX2's registers
FLUSH = 4096  # vectors that are summed in float32 before they join the float64 sums
IMPOSSIBLE = -1e30


class Mixture(NamedTuple):
    """A GMM in float32, measured from its centre."""

    centre: Array  # (M,)
    peaks: Array  # (C + 1,): log(weight x density) at each mean. The last is IMPOSSIBLE, and fills lists up
    scalings: Array  # (C + 1, M, 2): a and b, such that log(weight x density) = peak - the sum of (a o + b)^2
    axes: Array  # (A,): the dimensions in which the components lie far apart, such as block positions
    along: Array  # (A, 2, C): their scalings


class _Scratch(NamedTuple):
    columns: Array  # (1 + 2M, TILE): [1, o, o^2] of a tile
    rows: Array  # (LANES, stride): the same of a strip, transposed
    bounds: Array  # (C,)
    computed: Array  # (C + ROWS,): the components whose logs were computed
    logs: Array  # (C + ROWS, TILE)
    best: Array  # (TILE,)
    kept: Array  # (C + ROWS,): the components that matter to a strip
    weights: Array  # (C + ROWS, LANES): exp(log - best) of each
    totals: Array  # (LANES,)
    recent: Array  # (C + 1, stride): the sums since the last flush


def weighted_sums(
    mixture: Mixture, vectors: Array, regions: Array, width: int, cut: float
) -> tuple[Array, Array, float]:
    """Posterior-weighted sums of the first `width` of [1, o, o^2], for float32 vectors (T, M).

    `regions` (T,) is in uint8, or empty for a single one.
    Returns the sums (C, width), each region's counts (G, C), and the total log-likelihood.
    """
    components = len(mixture.peaks) - 1
    scratch = _scratch(threading.get_ident(), components, len(mixture.centre), width)
    order, ends = _sorted(regions.tobytes()) if regions.size else (regions.astype(int), np.array([len(vectors)]))
    sums = np.zeros((components, width))
    counts = np.zeros((len(ends), components))
    return sums, counts, _accumulate(mixture, vectors, order, ends, np.float32(cut), scratch, sums, counts)


@lru_cache(8)
def _sorted(regions: bytes) -> tuple[Array, Array]:
    """The order that sorts the vectors by region, and where each region ends in it. All faces have the same."""
    numbers = np.frombuffer(regions, np.uint8)
    return numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()


@lru_cache(256)
def _scratch(thread: int, components: int, dims: int, width: int) -> _Scratch:
    """Kept for each thread: making it for each face would hold the GIL."""
    stride = -(-width // LANES) * LANES
    listed = components + ROWS
    return _Scratch(
        columns=aligned((max(stride, 1 + 2 * dims), TILE)),
        rows=aligned((LANES, stride)),
        bounds=np.zeros(components, np.float32),
        computed=np.zeros(listed, np.int64),
        logs=aligned((listed, TILE)),
        best=np.zeros(TILE, np.float32),
        kept=np.zeros(listed, np.int64),
        weights=aligned((listed, LANES)),
        totals=np.zeros(LANES, np.float32),
        recent=aligned((components + 1, stride)),
    )


@kernel
def _accumulate(
    mixture: Mixture,
    vectors: Array,
    order: Array,
    ends: Array,
    cut: np.float32,
    scratch: _Scratch,
    sums: Array,
    counts: Array,
) -> float:
    """A tile holds vectors of one region, whose end in `order` is given."""
    log_likelihood = 0.0
    worst = np.float32(0)
    first = region = unflushed = 0
    for c in range(len(scratch.computed)):
        scratch.computed[c] = min(c, len(sums))
    while first < len(vectors):
        while first == ends[region]:
            region += 1
        size = min(TILE, ends[region] - first)
        _expand(vectors, order, first, size, mixture.centre, scratch.columns)
        computed, worst = _log_densities(mixture, scratch, worst, cut)
        for strip in range(0, size, LANES):
            kept = _exponentiate(scratch, computed, strip, cut)
            log_likelihood += _normalise(scratch, strip, min(LANES, size - strip))
            _add_weighted(scratch, kept)
        first += size
        unflushed += size
        full = unflushed >= FLUSH or first == len(vectors)
        if sums.shape[1] and (full or first == ends[region]):
            _flush(scratch.recent, counts, region, sums, sums.shape[1] if full else 1)
        if full:
            unflushed = 0
    return log_likelihood


@inlined
def _expand(vectors: Array, order: Array, first: int, size: int, centre: Array, columns: Array) -> None:
    """Fill the columns with [1, o, o^2]. The last vector of a short tile repeats."""
    dims = len(centre)
    tile = zeros(columns, TILE)
    for t in range(TILE):
        place = first + min(t, size - 1)
        start = (order[place] if len(order) else place) * dims
        for m in range(dims):
            columns[np.uint64(1 + m), t] = at(vectors, start + m)
    store(columns, 0, tile + 1)
    for m in range(dims):
        linear = load(tile, columns, (1 + m) * TILE) - centre[m]
        store(columns, (1 + m) * TILE, linear)
        store(columns, (1 + dims + m) * TILE, linear * linear)


@inlined
def _log_densities(mixture: Mixture, scratch: _Scratch, guess: np.float32, cut: np.float32) -> tuple[int, np.float32]:
    """Compute the logs of all components that may matter to the tile. Returns their number, and the lowest best log.

    First come those that could reach a guess at the lowest best log. They prove a true floor, which the others must
    be able to reach.
    """
    tile = zeros(scratch.logs, TILE)
    best = tile + IMPOSSIBLE
    _bound(mixture, scratch)
    count = 0
    worst = floor = guess
    ceiling = np.float32(np.inf)
    while floor < ceiling and count < len(scratch.bounds):
        start = count
        count = _list_between(scratch, count, floor, ceiling) if len(mixture.axes) else len(scratch.bounds)
        for i in range(start, count, ROWS):
            distances = _distances(mixture.scalings, scratch.computed, i, scratch.columns)
            for j in range(ROWS):
                logs = tile + at(mixture.peaks, at(scratch.computed, i + j)) - distances[j]
                store(scratch.logs, (i + j) * TILE, logs)
                best = maximum(best, logs)
        store(scratch.best, 0, best)
        worst = scratch.best[0]
        for t in range(TILE):
            worst = min(worst, scratch.best[t])
        ceiling = floor
        floor = worst - cut
    return count, worst


@inlined
def _list_between(scratch: _Scratch, count: int, floor: np.float32, ceiling: np.float32) -> int:
    """Append the components with such bounds to the first `count`, and return the new count."""
    for c in range(len(scratch.bounds)):
        scratch.computed[np.uint64(count)] = c
        count += (floor <= scratch.bounds[c]) & (scratch.bounds[c] < ceiling)
    _pad(scratch.computed, count, len(scratch.bounds))
    return count


@inlined
def _distances(scalings: Array, listed: Array, i: int, columns: Array) -> tuple[Vector, ...]:
    """Half the squared Mahalanobis distance of the tile's vectors from each of the components listed[i : i + ROWS]."""
    dims = scalings.shape[1]
    a = b = c = d = tile = zeros(columns, TILE)
    for m in range(dims):
        values = load(tile, columns, (1 + m) * TILE)
        a += _squared(values, scalings, at(listed, i) * dims + m)
        b += _squared(values, scalings, at(listed, i + 1) * dims + m)
        c += _squared(values, scalings, at(listed, i + 2) * dims + m)
        d += _squared(values, scalings, at(listed, i + 3) * dims + m)
    return a, b, c, d


@inlined
def _squared(values: Vector, scalings: Array, index: int) -> Vector:
    scaled = values * at(scalings, 2 * index) + at(scalings, 2 * index + 1)
    return scaled * scaled


@inlined
def _bound(mixture: Mixture, scratch: _Scratch) -> None:
    """The most that each component's log can be in the box that holds the tile."""
    bounds = scratch.bounds
    for c in range(len(bounds)):
        bounds[c] = mixture.peaks[c]
    for a in range(len(mixture.axes)):
        start = (1 + mixture.axes[a]) * TILE
        low = high = at(scratch.columns, start)
        for t in range(TILE):
            low = min(low, at(scratch.columns, start + t))
            high = max(high, at(scratch.columns, start + t))
        for c in range(len(bounds)):
            scale, shift = mixture.along[a, 0, c], mixture.along[a, 1, c]
            gap = max(scale * low + shift, -(scale * high + shift), np.float32(0))
            bounds[c] -= gap * gap


@inlined
def _exponentiate(scratch: _Scratch, computed: int, strip: int, cut: np.float32) -> int:
    """Keep the components that come within the cut for any vector of the strip, and return their number."""
    total = zero = zeros(scratch.logs, LANES)
    best = load(zero, scratch.best, strip)
    floor = best - cut
    count = 0
    for i in range(computed):
        scratch.kept[np.uint64(count)] = i
        count += any_reaches(load(zero, scratch.logs, i * TILE + strip), floor)
    for k in range(count):
        i = scratch.kept[k]
        logs = load(zero, scratch.logs, i * TILE + strip)
        weights = where_reaches(logs, floor, _exp(maximum(logs, floor) - best))
        store(scratch.weights, k * LANES, weights)
        total += weights
        scratch.kept[k] = at(scratch.computed, i)
    store(scratch.totals, 0, total)
    _pad(scratch.kept, count, len(scratch.bounds))
    return count


@inlined
def _exp(values: Any) -> Vector:
    """For -CUT <= values <= 0: a short series in values / 16, squared four times."""
    x = values * (1 / 16)
    y = x * (1 / 40320) + 1 / 5040
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        y = y * x + coefficient
    for _ in range(4):
        y = y * y
    return y


@inlined
def _normalise(scratch: _Scratch, strip: int, size: int) -> float:
    """Fill the rows with the strip's [1, o, o^2] over each vector's total weight. Returns their log-likelihood."""
    bests = 0.0
    product = 1.0
    for t in range(size):
        bests += scratch.best[np.uint64(strip + t)]
        product *= scratch.totals[t]
    for t in range(LANES):
        scale = np.float32(t < size) / scratch.totals[t]
        for k in range(scratch.rows.shape[1]):
            scratch.rows[t, k] = at(scratch.columns, k * TILE + strip + t) * scale
    return bests + np.log(product)


@inlined
def _add_weighted(scratch: _Scratch, kept: int) -> None:
    """recent[kept components] += weights @ rows"""
    zero = zeros(scratch.rows, LANES)
    stride = scratch.rows.shape[1]
    for i in range(0, kept, ROWS):
        for lane in range(0, stride, LANES):
            a = b = c = d = zero
            for t in range(LANES):
                row = load(zero, scratch.rows, t * stride + lane)
                a += row * at(scratch.weights, i * LANES + t)
                b += row * at(scratch.weights, (i + 1) * LANES + t)
                c += row * at(scratch.weights, (i + 2) * LANES + t)
                d += row * at(scratch.weights, (i + 3) * LANES + t)
            sums = a, b, c, d
            for j in range(ROWS):
                target = at(scratch.kept, i + j) * stride + lane
                store(scratch.recent, target, load(zero, scratch.recent, target) + sums[j])


@inlined
def _pad(components: Array, count: int, impossible: int) -> None:
    for i in range(count, count + ROWS):
        components[i] = impossible


@inlined
def _flush(recent: Array, counts: Array, region: int, sums: Array, width: int) -> None:
    """Move the first `width` columns to the sums. The first also goes to the region's counts."""
    for c in range(len(sums)):
        counts[region, c] += recent[c, 0]
        for k in range(width):
            sums[c, k] += recent[c, k]
            recent[c, k] = 0
