import numpy as np
import pytest
from scipy.linalg import logm
from test_packing import packed

import sessvar_cli
from sessvar_cli.models import covariances
from sessvar_cli.models.covariances import PRIOR, Compensation, Scatter


def test_descriptors_against_the_matrix_logarithm(rng):
    samples = rng.normal(size=(6, 80, 4)) @ rng.normal(size=(4, 4)) + 3
    means = samples.mean(1)
    sums = np.array([covariances.moments(one - one.mean(0)) for one in samples])
    np.testing.assert_allclose(sums[:, 0], sums[:, 1:].sum(1), atol=1e-9)
    np.testing.assert_allclose(sums[0, 0, :4, :4], 79 * np.cov(samples[0].T))

    whiten = covariances.whitening(sums.sum(0))
    found = covariances.describe(means, sums, whiten)
    for k, matrix in enumerate(whiten):
        pooled = sums[:, k].sum(0)
        np.testing.assert_allclose(matrix @ pooled @ matrix.T / pooled[-1, -1], np.eye(5), atol=0.02)
        expected = logm((matrix @ sums[2, k] @ matrix.T + PRIOR * np.eye(5)) / (sums[2, k, -1, -1] + PRIOR))
        if k == 0:
            expected[:4, 4] = matrix[:4, :4] @ means[2]
        np.testing.assert_allclose(found[2, k], expected[np.triu_indices(5)][:-1], atol=1e-8)


def test_compensation_whitens_the_sessions_and_ignores_a_constant(rng):
    person = np.arange(60) // 5
    descriptors = (rng.normal(size=(60, 2, 4)) + rng.normal(size=(12, 2, 4))[person]) @ rng.normal(size=(4, 4))
    descriptors[:, 1, 0] = 7
    parts = [Scatter.of(descriptors[rows], person[rows]) for rows in (slice(25), slice(25, 25), slice(25, None))]
    embeddings = Compensation.fit(Scatter(*map(sum, zip(*parts, strict=True))), 1e-9)(descriptors)
    within = Scatter.of(embeddings.reshape(60, 2, 4), person).within / 60
    np.testing.assert_allclose(within[0], np.eye(4), atol=1e-3)
    np.testing.assert_allclose(np.linalg.eigvalsh(within[1]), [0, 1, 1, 1], atol=1e-3)


def test_it_is_packed_with_its_scores(study):
    path, _, scores = packed(study, "covariance")
    model = sessvar_cli.load(path)
    decision = model.verify(model.enroll(study.data / "p09/0.png", study.data / "p09/1.png"), study.data / "p09/4.png")
    assert decision.score == pytest.approx(scores["p09", "p09/4.png"], abs=2e-3)


def test_too_few_dimensions_are_refused(study):
    assert "3 to 64 dimensions" in study.error("run", "--system", "covariance", features__n_dct=2)
