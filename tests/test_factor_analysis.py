from dataclasses import replace

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import relative_error
from scipy.linalg import subspace_angles

from sessvar_cli.evaluation.variation import Scatter, ratios
from sessvar_cli.models import training
from sessvar_cli.models.corpus import Corpus
from sessvar_cli.models.factor import FactorModel
from sessvar_cli.models.statistics import Sessions, Statistics
from sessvar_cli.models.subspace import Subspace
from sessvar_cli.systems.mixture import STATISTICS, FactorSystem

SHAPE = (6, 5)


def planted(rng, model, people, sessions, count=40.0):
    """Statistics that the model itself would generate."""
    owner, size = np.arange(people).repeat(sessions), (people * sessions, *model.variances.shape)
    client = model.D * rng.normal(size=(people, *size[1:])) + np.einsum(
        "cmr,pr->pcm", model.V, rng.normal(size=(people, model.V.shape[2]))
    )
    offsets = client[owner] + np.einsum("cmr,sr->scm", model.U, rng.normal(size=(len(owner), model.U.shape[2])))
    first = count * offsets + np.sqrt(count * model.variances) * rng.normal(size=size)
    return Sessions(Statistics(np.full(size[:2], count, np.float32), first.astype(np.float32)), owner)


def angle(first, second):
    return np.degrees(subspace_angles(*(basis.reshape(-1, basis.shape[2]) for basis in (first, second))).max())


def latents(basis, variances, counts, first):
    return map(
        np.array, zip(*(oracles.latent(basis, variances, *row) for row in zip(counts, first, strict=True)), strict=True)
    )


@given(rank=st.integers(1, 130), seed=st.integers(0, 99))
def test_posterior_against_eq_29(rank, seed):
    rng = np.random.default_rng(seed)
    subspace, stats = (
        Subspace.random(rng.uniform(0.5, 2, (20, 8)), rank, rng),
        oracles.random_statistics(rng, 2, (20, 8)),
    )
    mean, covariance = oracles.latent(subspace.basis, subspace.variances, stats.counts[1], stats.first[1])
    posterior = subspace.posterior(stats)
    assert relative_error(posterior.mean[1], mean) < 2e-4
    assert relative_error(posterior.second[1], (covariance + np.outer(mean, mean))[np.tril_indices(rank)]) < 4e-4


def test_an_ill_conditioned_posterior_stays_accurate(rng):
    subspace = Subspace.random(np.full((4, 5), 5e-4), 100, rng)  # more columns than rows, and tight variances
    stats = Statistics(np.full((3, 4), 3000, np.float32), 3000 * rng.standard_normal((3, 4, 5), np.float32))
    mean, _ = oracles.latent(subspace.basis, subspace.variances, stats.counts[0], stats.first[0])
    assert relative_error(subspace.posterior(stats).mean[0], mean) < 1e-4


def test_training_survives_components_that_few_or_no_samples_use(rng):
    variances = np.ones((24, 12))
    variances[0] = 5e-4
    sessions = planted(rng, oracles.random_factors(rng, variances, 3, 0), 30, 6)
    sessions.stats.counts[2:, 0] = sessions.stats.first[2:, 0] = sessions.stats.counts[:, 1] = sessions.stats.first[
        :, 1
    ] = 0
    sessions.stats.counts[:2, 0] = 3000
    history = []
    *_, model = training.train_isv(training.initial(variances, 4, 100, 0, rng), Corpus.of(sessions), history, 10)
    assert np.abs(model.U).max() < 1e3
    assert not model.U[1].any()
    assert max(history) < 2 * history[-1]


@pytest.mark.parametrize(("n_x", "n_y"), [(0, 0), (3, 0), (3, 2)])
def test_gauss_seidel_converges_to_eq_27(rng, n_x, n_y):
    model = oracles.random_factors(rng, rng.uniform(0.5, 2, SHAPE), n_x, n_y)
    stats, owner = oracles.random_statistics(rng, 4, SHAPE), np.array([0, 0, 0, 1])
    client = model.estimate(Sessions(stats, owner), passes=400).client
    for person in (0, 1):
        own = Statistics(stats.counts[owner == person], stats.first[owner == person])
        assert relative_error(client[person], oracles.joint_client_offset(model, own)) < 1e-4


def test_relevance_map_is_eq_7(rng):
    stats = oracles.random_statistics(rng, 2, SHAPE)
    client = FactorModel.relevance_map(rng.uniform(0.5, 2, SHAPE), 4).estimate(Sessions(stats, np.array([0, 0]))).client
    assert relative_error(client[0], stats.first.sum(0) / (4 + stats.counts.sum(0)[:, None])) < 1e-6


def test_one_isv_iteration_against_the_equations(rng):
    variances, stats, owner = (
        rng.uniform(0.5, 2, SHAPE),
        oracles.random_statistics(rng, 12, SHAPE),
        np.arange(4).repeat(3),
    )
    start, n = training.initial(variances, 4, 3, 0, rng), stats.counts[..., None]
    x, covariances = latents(start.U, variances, stats.counts, stats.first)
    left = stats.first - n * np.einsum("cmr,sr->scm", start.U, x)
    Dz = np.array([left[owner == i].sum(0) / (4 + n[owner == i].sum(0)) for i in range(4)])
    halves = [
        Sessions(Statistics(stats.counts[rows], stats.first[rows]), owner[:6]) for rows in (slice(6), slice(6, 12))
    ]
    model = next(training.train_isv(start, Corpus.of(*halves), [], 1))
    assert relative_error(model.U, oracles.update(stats.counts, stats.first - n * Dz[owner], x, covariances)) < 1e-4


def test_one_jfa_iteration_of_each_phase_against_the_equations(rng):
    variances, stats, owner = (
        rng.uniform(0.5, 2, SHAPE),
        oracles.random_statistics(rng, 12, SHAPE),
        np.arange(4).repeat(3),
    )
    start, n = training.initial(variances, 4, 3, 2, rng), stats.counts[..., None]
    N, F = stats.counts.reshape(4, 3, -1).sum(1), stats.first.reshape(4, 3, *SHAPE).sum(1)
    V = oracles.update(N, F, *latents(start.V, variances, N, F))
    rest = stats.first - n * np.einsum("cmr,pr->pcm", V, next(latents(V, variances, N, F)))[owner]
    U = oracles.update(stats.counts, rest, *latents(start.U, variances, stats.counts, rest))
    rest = (
        (rest - n * np.einsum("cmr,sr->scm", U, next(latents(U, variances, stats.counts, rest))))
        .reshape(4, 3, *SHAPE)
        .sum(1)
    )
    spread = 1 / (1 + start.D**2 * N[..., None] / variances)
    z = spread * start.D / variances * rest
    D = (rest * z).sum(0) / (N[..., None] * (spread + z**2)).sum(0)
    *_, model = training.train_jfa(start, Corpus.of(Sessions(stats, owner)), [], 1)
    assert max(map(relative_error, (model.V, model.U, model.D), (V, U, D))) < 1e-4


def test_isv_recovers_a_planted_subspace(rng):
    truth = replace(oracles.random_factors(rng, np.ones((16, 6)), 3, 0), D=np.full((16, 6), 0.5))
    *_, model = training.train_isv(
        training.initial(truth.variances, 4, 3, 0, rng), Corpus.of(planted(rng, truth, 80, 8)), [], 30
    )
    assert angle(model.U, truth.U) < 8


@pytest.mark.parametrize("learn_d", [True, False])
def test_jfa_recovers_planted_subspaces(rng, learn_d):
    truth = oracles.random_factors(rng, np.ones((16, 6)), 2, 3)
    truth = replace(truth, V=2 * truth.V, D=truth.D / 2)
    start = training.initial(truth.variances, 4, 2, 3, rng)
    *_, model = training.train_jfa(start, Corpus.of(planted(rng, truth, 300, 10)), [], 30, learn_d=learn_d)
    assert angle(model.V, truth.V) < 8
    assert angle(model.U, truth.U) < 15
    assert np.corrcoef(model.D.ravel(), truth.D.ravel())[0, 1] > 0.8 if learn_d else model.D is start.D


def test_training_d_never_lowers_the_likelihood(rng):
    truth, history = oracles.random_factors(rng, np.ones((16, 6)), 2, 3), []
    start = training.initial(truth.variances, 4, 2, 3, rng)
    list(training.train_jfa(start, Corpus.of(planted(rng, truth, 30, 4)), history, 8))
    assert np.diff(history[16:]).min() > 0


def test_total_variability_recovers_the_planted_covariance(rng):
    truth = replace(oracles.random_factors(rng, np.ones((8, 5)), 3, 0), D=np.zeros((8, 5)))
    start, corpus = Subspace.random(truth.variances, 3, rng), Corpus.of(planted(rng, truth, 3000, 1))
    *_, model = training.train_total_variability(start, corpus, [], 10)
    found, true = (basis.reshape(-1, 3) for basis in (model.basis, truth.U))
    assert relative_error(found @ found.T, true @ true.T) < 0.1


@pytest.mark.parametrize("n_x", [0, 2])
def test_scores_against_eq_12_40_41_and_42(rng, n_x):
    ubm = oracles.random_gmm(rng, *SHAPE)
    system = FactorSystem(ubm, oracles.random_factors(rng, ubm.variances, n_x, 0), passes=1)
    vectors, offset = (rng.standard_normal((300, SHAPE[1]), np.float32), 0.2 * rng.standard_normal(SHAPE, np.float32))
    counts, first = oracles.statistics(ubm, vectors)

    def session(client):
        return (
            system.factors.U
            @ oracles.latent(system.factors.U, ubm.variances, counts, first - counts[:, None] * client)[0]
        )

    def likelihood(shift):
        return oracles.log_likelihood(replace(ubm, means=ubm.means + shift), vectors) / len(vectors)

    halves = [ubm.statistics(half) for half in (vectors[:100], vectors[100:])]
    samples = {name: np.array([half[i] for half in halves], np.float32) for i, name in enumerate(STATISTICS)}
    model, Ux = offset.reshape(1, -1), session(0)
    linear = np.sum(offset / ubm.variances * (first - counts[:, None] * Ux)) / len(vectors)
    assert system.compare(model, system.prepare(samples, np.array([0, 0]))).item() == pytest.approx(linear, abs=1e-5)
    for shared, shift in ((True, Ux), (False, session(offset))):
        expected = likelihood(offset + shift) - likelihood(Ux)
        assert system.exact(model, [vectors[:100], vectors[100:]], shared).item() == pytest.approx(expected, abs=1e-5)


def test_ratios_on_planted_variation(rng):
    """U spans 10 of 40 axes. People vary by 1 on all; sessions by 4 on U's and by 0.25 on the others."""
    variances, person = np.ones((8, 5)), np.arange(400).repeat(20)
    deviations = np.where(np.arange(40) < 10, 2, 0.5)
    offsets = rng.normal(size=(400, 40))[person] + deviations * rng.normal(size=(len(person), 40))
    factors = replace(FactorModel.relevance_map(variances, 4), U=np.eye(40, 10, dtype=np.float32).reshape(8, 5, 10))
    samples = {
        "counts": np.full((len(person), 8), 1e5, np.float32),
        "first_order": (1e5 * offsets).astype(np.float32).reshape(-1, 8, 5),
    }
    client, session = FactorSystem(None, factors, 1).decompose(samples)
    halves = [
        Corpus.of(slice(4000), slice(4000, None)).total(lambda rows, v=v: Scatter.of(v[rows], person[rows]))
        for v in (client, client + session)
    ]
    assert ratios(*halves) == pytest.approx((7.5 / 47.5, (30 + 7.5 / 20) / (40 + 47.5 / 20)), abs=0.01)
