"""sessvar's maths beside its peers', in memory."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from bench import peers
from bench.harness import difference, fastest, row, sessvar, table
from sessvar_cli.models import training, ubm
from sessvar_cli.models.corpus import Corpus
from sessvar_cli.systems.mixture import FactorSystem

BOB_IMAGES = 8


def corpus(bench, batches):
    return Corpus(Corpus.of(*batches).loaders, bench.executor.map)


def statistics(bench):
    gmm, features, present = bench.ubm, bench.features, peers.available(bench)
    found, ours = fastest(lambda: list(bench.executor.map(gmm.statistics, features)), 7)
    first = np.array([centred + counts[:, None] * gmm.means for counts, centred, _ in found])
    ours, times = ours / len(features), {}
    table("GMM statistics", "Toolkit", "ms per image", "Times ours", "Difference")
    row(
        "sessvar",
        1e3 * ours,
        1.0,
        f"{max(_error(gmm, *pair) for pair in zip(features, found, strict=True)):.0e} from float64, at worst",
    )
    square = np.ones((2048, 2048), np.float32)
    with threadpool_limits(bench.executor.workers):
        rate = 2 * 2048**3 / fastest(lambda: square @ square, 7)[1]
    limit = 2 * len(features[0]) * 2 * gmm.means.size / rate
    row(f"The multiply-adds alone at {rate / 1e9:.0f} GFLOP/s", 1e3 * limit, limit / ours, "")

    def with_bob():
        result, seconds = peers.bob(bench, "statistics", features=features[:BOB_IMAGES])
        return result["first"], seconds * len(features) / BOB_IMAGES

    measures = {
        "PyTorch": partial(peers.torch_statistics, bench),
        "scikit-learn": partial(peers.sklearn_statistics, bench),
        "Kaldi": lambda: peers.kaldi_sums(bench, "mw")[1:],
        "Bob": with_bob,
    }
    for name, measure in measures.items():
        if not present[name]:
            row(name, "skipped: not installed", "", "")
            continue
        theirs, seconds = measure()
        times[name] = seconds / len(features)
        row(
            name,
            1e3 * times[name],
            times[name] / ours,
            _agreement(theirs, first.sum(0) if name == "Kaldi" else first[: len(theirs)]),
        )
    samples = sum(len(one.samples.places) for one in bench.experiment("stats").stage("stats"))
    command = min(sessvar("stats", *bench.arguments, "--force").seconds for _ in range(3)) / samples
    versus = f"{times['scikit-learn'] / command:.1f} times as fast as scikit-learn" if "scikit-learn" in times else ""
    row("The whole `sessvar stats` command", 1e3 * command, command / ours, versus)


def em(bench):
    gmm, features, present = bench.ubm, bench.features, peers.available(bench)

    def iterate(images):
        batches = [np.concatenate(images[start : start + 8]) for start in range(0, len(images), 8)]
        return fastest(lambda: ubm.update(gmm, corpus(bench, batches).total(partial(gmm.moments, order=2)), 5e-4).means)

    means, ours = iterate(features)
    table(
        f"One EM iteration of the UBM on {sum(map(len, features)):,} vectors",
        "Toolkit",
        "Seconds",
        "Times ours",
        "Difference",
    )
    row("sessvar", ours, 1.0, "")
    for name in ("scikit-learn", "Kaldi", "Bob"):
        expected = means
        if not present[name]:
            row(name, "skipped: not installed", "", "")
            continue
        if name == "scikit-learn":
            theirs, seconds = peers.sklearn_em(bench)
        elif name == "Kaldi":
            counts, first, seconds = peers.kaldi_sums(bench, "mvw")
            theirs = first / counts[:, None]
        else:
            result, seconds = peers.bob(bench, "em", features=features[:BOB_IMAGES])
            expected, counts = (
                iterate(features[:BOB_IMAGES])[0],
                gmm.moments(np.concatenate(features[:BOB_IMAGES]), 0).sums,
            )
            theirs, seconds = (np.where(counts > 1, result["means"], expected), seconds * len(features) / BOB_IMAGES)
        row(name, seconds, seconds / ours, _agreement(theirs, expected))


def subspaces(bench):
    images = sum(len(batch.owner) for batch in bench.training)
    table(
        f"Subspace training on {images:,} images, ms per image and iteration",
        "Model",
        "sessvar",
        "Bob",
        "Times ours (if Bob scaled perfectly)",
        "Difference",
    )
    for n_x, n_y in ((40, 0), (160, 0), (40, 10), (320, 0)):
        start = training.initial(bench.ubm.variances, 4, n_x, n_y, np.random.default_rng(0))

        def train(batches, iterations, start=start, trainer=training.train_jfa if n_y else training.train_isv):
            return list(trainer(start, corpus(bench, batches), [], iterations))[-1]

        ours = fastest(partial(train, bench.training, 3))[1] / 3 / images
        name, batch = (f"JFA, n_x = {n_x}, n_y = {n_y} (V, U and D)" if n_y else f"ISV, n_x = {n_x}", bench.training[0])
        if not bench.bob or n_x > 160:
            row(name, 1e3 * ours, "not run" if bench.bob else "skipped: not installed", "", "")
            continue
        arrays = start.to_arrays() | vars(batch.stats) | {"owner": batch.owner}
        result, ideal = peers.bob(bench, "train", **arrays)
        threaded = float(bench.in_bob("train", bench.executor.workers, **arrays)["seconds"])
        theirs, ideal = min(float(result["seconds"]), threaded) / len(batch.owner), ideal / len(batch.owner)
        row(
            name,
            1e3 * ours,
            1e3 * theirs,
            f"{theirs / ours:.0f} ({ideal / ours:.0f})",
            _agreement(result["U"], train([batch], 1).U),
        )


def scoring(bench):
    """64 models against 256 probes, from statistics."""
    model = training.initial(bench.ubm.variances, 4, 160, 0, np.random.default_rng(0))
    *_, model = training.train_isv(model, corpus(bench, bench.training), [], 2)
    system, stats = FactorSystem(bench.ubm, model, 1), bench.training[0].stats

    def samples(rows):
        return {"counts": stats.counts[rows], "first_order": stats.first[rows]}

    models = system.enroll(samples(slice(128)), np.arange(128) // 2)
    scores, seconds = fastest(
        lambda: system.compare(models, system.prepare(samples(slice(None)), np.arange(len(stats.counts))))
    )
    ours = seconds / scores.size
    table("ISV scoring with n_x = 160, on one core", "Toolkit", "ms per trial", "Times ours", "Difference")
    row("sessvar", 1e3 * ours, 1.0, "")
    if not bench.bob:
        row("Bob", "skipped: not installed", "", "")
        return
    result = bench.in_bob("score", **model.to_arrays(), counts=stats.counts[:12], first=stats.first[:12], enrolled=4)
    theirs = float(result["seconds"]) / result["scores"].size
    row("Bob", 1e3 * theirs, f"{theirs / ours:,.0f}", _agreement(result["scores"], scores[:2, 4:12]))


def _agreement(theirs, ours):
    if not (apart := difference(theirs, ours)) < 1e-3:
        raise SystemExit(f"The results differ by {apart:.1e}.")
    return f"{apart:.0e}"


def _error(gmm, vectors, found):
    vectors = vectors.astype(np.float64)
    logs = vectors @ (gmm.means / gmm.variances).T - vectors**2 @ (0.5 / gmm.variances).T
    logs += np.log(gmm.weights) - (np.log(gmm.variances) + gmm.means**2 / gmm.variances).sum(1) / 2
    posteriors = np.exp(logs - logs.max(1, keepdims=True))
    posteriors /= posteriors.sum(1, keepdims=True)
    counts = posteriors.sum(0)
    return max(difference(found[0], counts), difference(found[1], posteriors.T @ vectors - counts[:, None] * gmm.means))
