"""Other toolkits, each in the fastest set-up that we could find for it. Each returns a result and its time."""

import os
import re
import shutil
import struct
import subprocess
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits

from bench.harness import fastest

TILES = (256, 1024, 4096)


def available(bench):
    found = {
        "PyTorch": find_spec("torch"),
        "scikit-learn": find_spec("sklearn"),
        "Kaldi": shutil.which("gmm-global-acc-stats", path=bench.kaldi),
        "Bob": bench.bob,
    }
    return {name: bool(present) for name, present in found.items()}


def _mixture(ubm, **options):
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(len(ubm.weights), covariance_type="diag", **options)
    mixture.weights_, mixture.means_, mixture.precisions_cholesky_ = (
        a.astype(np.float32) for a in (ubm.weights, ubm.means, ubm.variances**-0.5)
    )
    return mixture


def _best_tile(bench, one_image):
    return min(
        (fastest(lambda t=tile: list(bench.executor.map(partial(one_image, t), bench.features))) for tile in TILES),
        key=lambda pair: pair[1],
    )


def sklearn_statistics(bench):
    """Float32, one image to a thread, with the denormal posteriors zeroed."""
    mixture = _mixture(bench.ubm)

    def one_image(tile, vectors):
        first = 0
        for start in range(0, len(vectors), tile):
            posteriors = mixture.predict_proba(part := vectors[start : start + tile])
            posteriors *= posteriors > 1e-30
            first = first + posteriors.T @ part
        return first

    return _best_tile(bench, one_image)


def torch_statistics(bench):
    """Two products and a softmax, one image to a thread, with denormals flushed."""
    import torch

    ubm = bench.ubm
    bias = np.log(ubm.weights) - (np.log(ubm.variances) + ubm.means**2 / ubm.variances).sum(1) / 2
    bias, natural = (
        torch.tensor(a, dtype=torch.float32)
        for a in (bias, np.hstack([ubm.means / ubm.variances, -0.5 / ubm.variances]).T.copy())
    )

    def one_image(tile, vectors):
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        with torch.inference_mode():
            parts = torch.from_numpy(vectors).split(tile)
            first = sum(torch.addmm(bias, torch.cat([x, x * x], 1), natural).softmax(1).T @ x for x in parts)
        torch.set_flush_denormal(False)
        return first.numpy()

    return _best_tile(bench, one_image)


def sklearn_em(bench):
    """Its own E- and M-step in float32, on all cores, without the second E-step that `fit` adds."""
    vectors = np.concatenate(bench.features)

    def iterate():
        mixture = _mixture(bench.ubm, reg_covar=1e-6)
        mixture._m_step(vectors, mixture._e_step(vectors)[1])
        return mixture.means_

    with threadpool_limits(bench.executor.workers), warnings.catch_warnings(action="ignore"):
        return fastest(iterate, 1)


def kaldi_sums(bench, flags):
    """One process for each core, on binary archives in the page cache. Returns the counts and first-order sums."""
    ubm, folder, cores = bench.ubm, bench.scratch, bench.executor.workers
    program = partial(shutil.which, path=bench.kaldi)

    def text(array):
        return "[\n" + "\n".join(" ".join(map(repr, row)) for row in np.atleast_2d(array).tolist()) + " ]"

    model = f"<DiagGMM> <WEIGHTS> {text(ubm.weights).replace(chr(10), ' ')}"
    model += f" <MEANS_INVVARS> {text(ubm.means / ubm.variances)}"
    (folder / "ubm.txt").write_text(f"{model} <INV_VARS> {text(1 / ubm.variances)} </DiagGMM>\n")
    subprocess.run([program("gmm-global-copy"), folder / "ubm.txt", folder / "ubm"], check=True, capture_output=True)
    for core in range(cores):
        with (folder / f"{core}.ark").open("wb") as archive:
            for index, vectors in enumerate(bench.features[core::cores]):
                archive.write(
                    b"u%d \0BFM " % index
                    + struct.pack("<bibi", 4, len(vectors), 4, vectors.shape[1])
                    + vectors.tobytes()
                )

    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

    def accumulate(core):
        options = [
            "--binary=false",
            f"--update-flags={flags}",
            folder / "ubm",
            f"ark:{folder}/{core}.ark",
            folder / f"{core}.acc",
        ]
        subprocess.run([program("gmm-global-acc-stats"), *options], check=True, capture_output=True, env=one_thread)

    _, seconds = fastest(lambda: list(bench.executor.map(accumulate, range(cores))), 2)
    texts = [(folder / f"{core}.acc").read_text() for core in range(cores)]
    counts, first = (
        sum(np.array(re.search(rf"<{tag}>\s*\[([^]]*)", t)[1].split(), float) for t in texts)
        for tag in ("OCCUPANCY", "MEANACCS")
    )
    return counts, first.reshape(ubm.means.shape), seconds


def bob(bench, task, **arrays):
    """One core's time divided by the number of cores, as if Dask shared the work out at no cost."""
    result = bench.in_bob(task, **arrays)
    return result, float(result["seconds"]) / bench.executor.workers
