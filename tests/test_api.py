"""The Python API."""

import subprocess
import sys

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import expit
from test_packing import packed

import sessvar_cli
from sessvar_cli.deploy.verifier import Decision
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.rates import Scores
from sessvar_cli.frontend.dct import dct_features
from sessvar_cli.frontend.tan_triggs import tan_triggs
from sessvar_cli.models import training, ubm
from sessvar_cli.models.corpus import Corpus
from sessvar_cli.models.gmm import GMM
from sessvar_cli.models.statistics import Sessions, Statistics
from sessvar_cli.systems.mixture import FactorSystem


def system_and_samples():
    """The statistics are in float64, as `GMM.statistics` gives them."""
    rng = np.random.default_rng(0)
    gmm = GMM(np.full(3, 1 / 3), rng.normal(size=(3, 4)), rng.uniform(0.5, 2, (3, 4)))
    counts, first, _ = map(np.array, zip(*map(gmm.statistics, rng.normal(size=(6, 50, 4))), strict=True))
    return FactorSystem(gmm, oracles.random_factors(rng, gmm.variances, 2, 1), 2), {
        "counts": counts,
        "first_order": first,
    }


@given(st.sampled_from([[0, 0, 1, 1, 2, 2], [0, 1, 2, 3, 4, 5], [0, 1, 1, 1, 1, 1]]).flatmap(st.permutations))
def test_samples_may_come_in_any_order(owner):
    system, samples = system_and_samples()
    owner = np.array(owner)
    for method in (system.enroll, system.prepare):
        for person, row in enumerate(method(samples, owner)):
            own = {name: array[owner == person] for name, array in samples.items()}
            np.testing.assert_allclose(row, method(own, [0] * len(own["counts"]))[0], atol=1e-4)


SYSTEM, SAMPLES = system_and_samples()
STATS = Statistics(*SAMPLES.values())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SYSTEM.enroll(SAMPLES, [0, 0, 2, 2, 3, 3]), "without a gap"),
        (lambda: SYSTEM.enroll(SAMPLES, [0.0] * 6), "whole numbers"),
        (lambda: SYSTEM.prepare(SAMPLES, [0, 1]), r"owner of shape \(6\)"),
        (lambda: SYSTEM.enroll({"counts": SAMPLES["counts"]}, [0] * 6), "first_order"),
        (lambda: SYSTEM.enroll(SAMPLES | {"first_order": np.zeros((6, 3, 5))}, [0] * 6), r"\(S, 3, 4\)"),
        (lambda: SYSTEM.enroll(SAMPLES | {"counts": np.full((6, 3), np.nan)}, [0] * 6), "finite"),
        (lambda: SYSTEM.compare(np.zeros((2, 12)), np.zeros((2, 11))), "rows of 12"),
        (lambda: SYSTEM.ubm.statistics(np.zeros((5, 3))), r"\(T, 4\)"),
        (lambda: SYSTEM.ubm.statistics(np.full((5, 4), np.nan)), "finite"),
        (lambda: Sessions(STATS, np.array([1, 0, 0, 1, 2, 2])), "ascending"),
        (lambda: tan_triggs(np.ones((8, 8, 3))), r"\(H, W\)"),
        (lambda: tan_triggs(-np.ones((8, 8))), "negative"),
        (lambda: dct_features(np.ones((8, 8)), 12, 44), "do not fit"),
        (lambda: ubm.initial(np.full((9, 2), np.inf), 2, np.random.default_rng(0)), "finite"),
        (lambda: list(ubm.train(SYSTEM.ubm, Corpus.of(), [], 0, ubm.Options())), "no batches"),
        (lambda: training.initial(SYSTEM.ubm.variances, 0, 2, 0, np.random.default_rng(0)), "relevance"),
        (lambda: Scores.of([np.nan], [0.0]), "finite|NaN"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_a_model_takes_arrays_and_names_bad_input(finished):
    finished("pack", "--system", "isv", "-o", finished.root / "isv.h5")
    finished("pack", "--system", "gmm", "-o", finished.root / "gmm.h5")
    model, other = (sessvar_cli.load(finished.root / f"{name}.h5") for name in ("isv", "gmm"))
    first, second = finished.data / "p09/0.png", finished.data / "p09/4.png"
    person = model.enroll(first)
    in_colour = np.asarray(Image.open(second).convert("RGB"))
    assert model.verify(model.enroll(np.asarray(Image.open(first))), in_colour) == model.verify(person, str(second))
    (empty := finished.root / "empty").mkdir()
    for call, message in (
        (lambda: sessvar_cli.load("missing.h5"), "missing.h5"),
        (lambda: model.enroll("missing.jpg"), "missing.jpg: No such file"),
        (lambda: model.enroll(), "at least one"),
        (lambda: model.enroll([first, second]), "a path or an array"),
        (lambda: model.enroll(np.zeros(5)), "the array"),
        (lambda: model.enroll_gallery(empty), "empty"),
        (lambda: model.identify({}, second), "at least one"),
        (lambda: model.verify(first, second), "enroll"),
        (lambda: other.verify(person, second), "own enroll"),
    ):
        with pytest.raises(UserError, match=message):
            call()


def test_a_decision_is_true_only_if_it_accepts():
    assert Decision(1.0, 2.0, accepted=True)
    assert not Decision(1.0, 2.0, accepted=False)


def test_the_llr_is_the_score_under_devs_calibration(finished):
    """Calibrated ratios make dev's two classes, weighted equally, as probable as they are."""
    path, _, _ = packed(finished, "gmm", norm="none")
    calibrated = sessvar_cli.run(finished.config, {"systems": ["gmm"], "norm": "none", "calibrate": True}).scores()
    posterior = expit(calibrated.score)
    assert posterior[calibrated.genuine].mean() + posterior[~calibrated.genuine].mean() == pytest.approx(1, abs=1e-3)
    model = sessvar_cli.load(path)
    person = model.enroll(finished.data / "p09/0.png", finished.data / "p09/1.png")
    own = np.flatnonzero(calibrated.model == "p09")
    gaps = []
    for trial in own[np.abs(calibrated.score[own]).argsort()[:4]]:
        decision = model.verify(person, finished.data / calibrated.probe[trial])
        assert decision.llr == pytest.approx(np.clip(calibrated.score[trial], *model.llr_bounds), abs=1e-3)
        gaps.append(abs(decision.llr - decision.score))
    assert max(gaps) > 1e-2  # both may be near 0 in any one trial


def test_run_returns_the_rows_and_the_scores_behind_them(finished):
    results = sessvar_cli.run(finished.config, {"isv.n_x": 5, "systems": ["isv"]}, jobs=1)
    assert results.rows == finished.rows("--system", "isv", isv__n_x=5)
    for row in results.rows:
        trials = results.scores("eval", "isv", row["norm"])
        assert (trials.genuine == [probe.startswith(model) for model, probe in zip(*trials[:2], strict=True)]).all()
        assert 100 * (trials.score[trials.genuine] < row["threshold"]).mean() == pytest.approx(row["eval_frr"])
    for arguments in ({"group": "test"}, {"system": "gmm"}, {"norm": "s"}):
        with pytest.raises(UserError, match="has no"):
            results.scores(**arguments)


STATE = """
import copy, importlib, logging, os, pkgutil, signal, sys, warnings
import cv2, matplotlib.figure, numba, numpy, scipy.linalg, scipy.sparse, scipy.special, threadpoolctl

def state():
    threads = {one["filepath"]: one["num_threads"] for one in threadpoolctl.threadpool_info()}
    logs = [(one.level, list(one.handlers)) for one in map(logging.getLogger, ("", "sessvar_cli"))]
    plots = copy.deepcopy({key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key != "backend"})
    return (dict(os.environ), threads, logs, plots, numpy.geterr(), cv2.getNumThreads(), numba.config.CACHE_DIR,
            signal.getsignal(signal.SIGTERM), numpy.random.get_state()[1].tolist())

before = state()
import sessvar_cli
for module in pkgutil.walk_packages(sessvar_cli.__path__, "sessvar_cli."):
    if "__main__" not in module.name and "networks." not in module.name:
        importlib.import_module(module.name)
sessvar_cli.run(sys.argv[1], {"relevance": 3, "systems": ["gmm"]})
for old, new in zip(before, state()):
    assert old == new, (old, new)
"""


def test_importing_and_running_change_no_global_state(finished):
    result = subprocess.run([sys.executable, "-c", STATE, finished.config], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
