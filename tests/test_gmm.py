from dataclasses import replace

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessvar_cli.errors import UserError
from sessvar_cli.models import mrh, ubm
from sessvar_cli.models.corpus import Corpus
from sessvar_cli.models.gmm import GMM


def trained(vectors, components, batches=1, **options):
    start, history = ubm.initial(vectors, components, np.random.default_rng(0)), []
    corpus = Corpus.of(*np.array_split(vectors, batches))
    return list(ubm.train(start, corpus, history, len(vectors), ubm.Options(**options))), history


@given(components=st.integers(1, 140), dims=st.integers(1, 50), size=st.integers(1, 500), seed=st.integers(0, 99))
def test_statistics_against_float64(components, dims, size, seed):
    rng = np.random.default_rng(seed)
    gmm, vectors = oracles.random_gmm(rng, components, dims), rng.standard_normal((size, dims), np.float32)
    regions = rng.integers(0, 3, size)
    counts, first, by_region = gmm.statistics(vectors, regions)
    for actual, expected in zip((counts, first), oracles.statistics(gmm, vectors), strict=True):
        assert oracles.relative_error(actual, expected) < 1e-4
    assert by_region[0] == pytest.approx(oracles.posteriors(gmm, vectors)[regions == 0].sum(0), abs=2e-3)
    assert gmm.log_likelihood(vectors) == pytest.approx(oracles.log_likelihood(gmm, vectors), rel=1e-4, abs=1e-4)


@given(components=st.integers(1, 200), size=st.integers(1, 400), cut=st.sampled_from([0, 13]), seed=st.integers(0, 99))
def test_ruling_components_out_by_position_changes_nothing(components, size, cut, seed):
    rng = np.random.default_rng(seed)
    gmm, vectors = oracles.random_gmm(rng, components, 5), rng.standard_t(3, (size, 5)).astype(np.float32)
    gmm.means[:, 0], vectors[:, 0] = rng.uniform(-40, 40, components), np.linspace(-45, 45, size)
    posteriors = oracles.posteriors(gmm, vectors)
    expected = posteriors.sum(0) if cut else np.bincount(posteriors.argmax(1), minlength=components)
    assert gmm.moments(vectors, 1, cut=cut).counts == pytest.approx(expected, rel=1e-3, abs=2e-3)


def test_narrow_components_far_from_the_centre_keep_their_accuracy(rng):
    gmm = GMM(np.full(4, 0.25), np.array([[-14.0], [-13.98], [13.98], [14]]), np.full((4, 1), 5e-4))
    vectors = (rng.choice(gmm.means, 500) + rng.normal(0, 0.02, (500, 1))).astype(np.float32)
    assert oracles.relative_error(gmm.statistics(vectors)[0], oracles.statistics(gmm, vectors)[0]) < 1e-4


def test_long_samples_and_distant_features_keep_their_accuracy(rng):
    gmm = oracles.random_gmm(rng, 8, 4)
    gmm, vectors = (replace(gmm, means=gmm.means + 3000), (rng.normal(size=(200_000, 4)) + 3000).astype(np.float32))
    assert oracles.relative_error(gmm.statistics(vectors)[1], oracles.statistics(gmm, vectors)[1]) < 1e-4


def test_shapes_are_checked_before_the_kernel_sees_them(rng):
    gmm = oracles.random_gmm(rng, 4, 3)
    with pytest.raises(ValueError, match="shape"):
        gmm.statistics(np.zeros((5, 2)))
    with pytest.raises(ValueError, match="regions"):
        gmm.statistics(np.zeros((5, 3)), np.zeros(4))


def test_the_likelihood_never_falls(rng):
    vectors = (rng.normal(size=(4000, 5)) + 2 * rng.integers(0, 2, (4000, 5))).astype(np.float32)
    models, history = trained(vectors, 12, kmeans_iterations=3, thinning=False)
    exact = [oracles.log_likelihood(gmm, vectors) / len(vectors) for gmm in models[2:]]
    assert np.diff(exact).min() > -1e-6
    assert history[3:] == pytest.approx(exact[:-1], abs=1e-4)


def test_thinning_is_as_good_for_a_fraction_of_the_work(rng, monkeypatch):
    monkeypatch.setattr(ubm, "QUICK", 0)
    vectors = (rng.standard_t(4, (40_000, 6)) + 3 * rng.integers(0, 2, (40_000, 6))).astype(np.float32)
    seen, moments = [], GMM.moments
    monkeypatch.setattr(GMM, "moments", lambda gmm, some, **how: seen.append(len(some)) or moments(gmm, some, **how))
    thinned = trained(vectors, 16, batches=3)[0][-1]
    assert sum(seen[-3:]) == len(vectors) > sum(seen) / 5
    whole = trained(vectors, 16, thinning=False)[0][-1]
    assert oracles.log_likelihood(thinned, vectors) == pytest.approx(oracles.log_likelihood(whole, vectors), rel=0.01)
    assert thinned.weights.min() * len(vectors) > 2


def test_planted_components_are_recovered_whatever_the_batches(rng):
    means = np.array([[-8.0, 0], [0, 8], [8, 0]])
    vectors = (means[rng.choice(3, 6000, p=[0.2, 0.3, 0.5])] + rng.normal(size=(6000, 2)) * [1, 2]).astype(np.float32)
    for batches in (1, 7):
        gmm = trained(vectors, 3, batches)[0][-1]
        order = gmm.means[:, 0].argsort()
        np.testing.assert_allclose(gmm.means[order], means, atol=0.2)
        np.testing.assert_allclose(gmm.variances, [[1, 4]] * 3, rtol=0.15)
        np.testing.assert_allclose(gmm.weights[order], [0.2, 0.3, 0.5], atol=0.02)


def test_no_component_dies_on_degenerate_data(rng):
    vectors = np.vstack([np.zeros((3000, 4)), rng.normal(size=(300, 4)) * [1, 1, 1, 0], [[1e3] * 4]]).astype(np.float32)
    gmm = trained(vectors, 16)[0][-1]
    assert np.isfinite(gmm.means).all()
    assert gmm.variances.min() >= 5e-4
    assert gmm.weights.min() * len(vectors) > 0.5


def test_too_few_distinct_vectors_are_refused(rng):
    with pytest.raises(UserError, match="distinct"):
        ubm.initial(np.zeros((100, 3)), 4, rng)


def test_mrh_is_the_negated_l1_distance_of_histograms(rng):
    counts = rng.uniform(size=(40, 9, 5)).astype(np.float32)
    shares = counts / counts.sum(2, keepdims=True)
    scores = mrh.similarity(mrh.histograms(counts[:3]), mrh.histograms(counts))
    np.testing.assert_allclose(scores, -np.abs(shares[:3, None] - shares).sum((2, 3)), atol=1e-5)
