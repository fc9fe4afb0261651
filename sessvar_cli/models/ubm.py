"""Training the universal background model: k-means, then EM."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sessvar_cli.arrays import Array, BadArgument, checked
from sessvar_cli.errors import UserError
from sessvar_cli.models.corpus import Corpus
from sessvar_cli.models.gmm import GMM, Moments

KMEANS_VECTORS = 256  # per component: enough to place a centroid
THIN_VECTORS = 64  # per component: the least that thinning leaves
QUICK = 8192  # vectors, of which there is no time to gain by seeing fewer
MIN_COUNT = 1e-3  # a component that saw less than this keeps its place and this share of the weight


@dataclass(frozen=True)
class Options:
    """How many iterations of k-means and of EM to run, and the least variance.

    With `thinning`, the kth iteration from the end sees only every kth vector.
    """

    kmeans_iterations: int = 10
    iterations: int = 25
    variance_floor: float = 5e-4
    thinning: bool = True


def initial(vectors: Array, components: int, rng: np.random.Generator) -> GMM:
    """A mixture for `train` to start from, with distinct random vectors as its means.

    Args:
        vectors: The candidates (T, M).
        components: How many to draw.
        rng: Draws them.
    """
    if components < 1:
        raise BadArgument("a mixture needs at least one component")
    distinct = np.unique(checked(vectors, "vectors", "T", "M"), axis=0)
    if len(distinct) < components:
        raise UserError(
            f"The training data has too few distinct feature vectors ({len(distinct)}) for {components} "
            "components. Add training samples or lower ubm.components."
        )
    return _spherical(rng.choice(distinct, components, replace=False).astype(np.float64))


def train(gmm: GMM, corpus: Corpus[Array], history: list[float], size: int, options: Options) -> Iterator[GMM]:
    """Run k-means and then EM, and yield the mixture after each iteration.

    Args:
        gmm: From `initial`, or the last one that an interrupted training yielded.
        corpus: Batches of vectors (T, M).
        history: Gets the log-likelihood per vector at the start of each iteration. Its length is where to resume.
        size: The number of vectors in the corpus.
        options: The schedule.
    """
    components = len(gmm.weights)
    enough = max(THIN_VECTORS * components, QUICK) if options.thinning else KMEANS_VECTORS * components
    stride = max(1, size // enough)
    while len(history) < options.kmeans_iterations:
        moments = corpus.total(partial(_nearest, gmm, stride))
        gmm = update(gmm, moments, options.variance_floor)
        history.append(moments.log_likelihood / moments.counts.sum())
        if len(history) < options.kmeans_iterations:
            gmm = _spherical(_refilled(gmm, moments.counts).means)
        yield gmm
    while (left := options.kmeans_iterations + options.iterations - len(history)) > 0:
        every = min(left, stride) if options.thinning else 1
        moments = corpus.total(partial(_expected, gmm, every, left))
        gmm = update(gmm, moments, options.variance_floor)
        history.append(moments.log_likelihood / moments.counts.sum())
        if every > 1:  # a component that closed in on a few of the last vectors finds none among these
            gmm = _refilled(gmm, moments.counts)
        yield gmm


def update(gmm: GMM, moments: Moments, variance_floor: float) -> GMM:
    """The maximum-likelihood weights, means and variances."""
    seen = moments.sums[:, :1] >= MIN_COUNT
    counts = np.maximum(moments.sums[:, :1], MIN_COUNT)
    first, second = np.hsplit(moments.sums[:, 1:] / counts, 2)
    return GMM(
        weights=counts[:, 0] / counts.sum(),
        means=np.where(seen, first + gmm.centre, gmm.means),
        variances=np.maximum(np.where(seen, second - first**2, gmm.variances), variance_floor),
    )


def _nearest(gmm: GMM, stride: int, vectors: Array) -> Moments:
    return gmm.moments(vectors[::stride], order=2, cut=0.0)


def _expected(gmm: GMM, every: int, turn: int, vectors: Array) -> Moments:
    """The E-step. Iterations that are thinned alike take turns at the vectors."""
    return gmm.moments(vectors[turn % every :: every], order=2)


def _spherical(means: Array) -> GMM:
    """Equal weights and variances, so that the likeliest component is the nearest one."""
    return GMM(np.full(len(means), 1 / len(means)), means, np.full_like(means, means.var(0).mean() or 1.0))


def _refilled(gmm: GMM, counts: Array) -> GMM:
    """Each component that saw under two vectors moves to split one of the most scattered."""
    empty = np.flatnonzero(counts < 2)
    wide = np.argsort(-counts * gmm.variances.sum(1), kind="stable")[: len(empty)]
    weights, means, variances = gmm.weights.copy(), gmm.means.copy(), gmm.variances.copy()
    weights[empty] = weights[wide] = gmm.weights[wide] / 2
    means[empty] = gmm.means[wide] + 0.1 * np.sqrt(gmm.variances[wide])
    variances[empty] = gmm.variances[wide]
    return GMM(weights / weights.sum(), means, variances)
