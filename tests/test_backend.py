import numpy as np
import pytest
from scipy.stats import multivariate_normal

from sessvar_cli.models.backend import PLDA, Backend, scatter, unit


@pytest.fixture
def embeddings(rng):
    person, mixing = np.arange(1500).repeat(4), rng.normal(size=(2, 4, 4))
    vectors = (rng.normal(size=(1500, 4)) @ mixing[0])[person] + rng.normal(size=(6000, 4)) @ mixing[1] + 3
    return vectors, person, mixing[0].T @ mixing[0], mixing[1].T @ mixing[1]


def covariances(plda):
    back = np.linalg.inv(plda.axes)
    return back.T * plda.between @ back, back.T @ back


def test_whitening_and_wccn_give_identity_covariances(embeddings):
    vectors, person, *_ = embeddings
    backend = Backend.fit(vectors, person, lda=3, wccn=True, shrinkage=0)
    white = (vectors - backend.mean) @ backend.whitening
    np.testing.assert_allclose(np.cov(white.T, bias=True), np.eye(4), atol=1e-6)
    np.testing.assert_allclose(scatter(unit(white) @ backend.projection, person)[0], np.eye(3), atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(backend(vectors), axis=1), 1)


def test_lda_finds_the_axis_on_which_people_differ(rng):
    person = np.arange(200).repeat(5)
    vectors = rng.normal(size=(1000, 5))
    vectors[:, 2] += 3 * rng.normal(size=200)[person]
    backend = Backend.fit(vectors, person, lda=1, wccn=False, shrinkage=0)
    assert abs(unit((backend.whitening @ backend.projection).T)[0, 2]) > 0.98


def test_plda_recovers_planted_covariances(embeddings):
    vectors, person, *truth = embeddings
    for found, true in zip(covariances(PLDA.fit(vectors, person, 0)), truth, strict=True):
        assert np.linalg.norm(found - true) < 0.1 * np.linalg.norm(true)


@pytest.mark.parametrize("count", [1, 3])
def test_plda_scores_are_the_joint_gaussian_ratio(embeddings, count):
    vectors, person, *_ = embeddings
    plda = PLDA.fit(vectors, person, 0.1)
    between, within = covariances(plda)

    def one_person(rows):
        joint = np.kron(np.ones((len(rows), len(rows))), between) + np.kron(np.eye(len(rows)), within)
        return multivariate_normal(np.tile(plda.centre, len(rows)), joint).logpdf(rows.ravel())

    enrolled, probe = vectors[:count], vectors[count : count + 1]
    score = plda.model_terms(enrolled.mean(0)[None], np.array([count])) @ plda.probe_terms(probe).T
    assert score.item() == pytest.approx(one_person(vectors[: count + 1]) - one_person(enrolled) - one_person(probe))
