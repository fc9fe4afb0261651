import numpy as np
import pytest

from sessvar_cli.evaluation.rates import Scores
from sessvar_cli.scoring import calibration
from sessvar_cli.scoring.normalisation import Normaliser, spread


def standardised(score, cohort):
    return (score - np.mean(cohort)) / np.std(cohort, ddof=1)


@pytest.mark.parametrize("method", ["z", "t", "zt", "s", "as"])
def test_normalisation_trial_by_trial(rng, method):
    raw, z, t, zt = (rng.normal(size=shape) for shape in ((3, 4), (3, 8), (6, 4), (6, 8)))
    same = np.eye(6, 8, dtype=bool)
    normaliser = Normaliser.fit(method, 0.5, zt, same)
    actual = normaliser.apply(raw, normaliser.spread(z), t)
    for (i, j), score in np.ndenumerate(raw):
        cohort = [standardised(t[k, j], zt[k, ~same[k]]) for k in range(6)]
        expected = {
            "z": standardised(score, z[i]),
            "t": standardised(score, t[:, j]),
            "zt": standardised(standardised(score, z[i]), cohort),
            "s": (standardised(score, z[i]) + standardised(score, t[:, j])) / 2,
            "as": (standardised(score, np.sort(z[i])[4:]) + standardised(score, np.sort(t[:, j])[3:])) / 2,
        }
        assert actual[i, j] == pytest.approx(expected[method])


def test_spread_leaves_out_nan_and_never_divides_by_zero():
    rows = np.array([[1, np.nan, 3], [2, 2, 2], [np.nan, np.nan, 1]])
    np.testing.assert_allclose(spread(rows), [[2, 2**0.5], [2, 1], [np.nan, np.nan]])


@pytest.mark.parametrize(("top", "kept"), [(0.3, 6), (7, 7), (7.0, 7), (1, 19), (300, 19), (0.01, 2)])
def test_adaptive_s_norm_takes_a_share_or_a_count(rng, top, kept):
    scores = rng.permutation([np.nan, *np.arange(19.0) ** 2])
    nearest = np.arange(19.0)[-kept:] ** 2
    np.testing.assert_allclose(spread(scores[None], top), [[nearest.mean(), nearest.std(ddof=1)]])


def test_nearly_equal_cohort_scores_do_not_magnify_rounding():
    cohort = np.array([[0.7], [2.08], [2.11], [2.111]])
    rounded = cohort + np.array([[0], [0], [5e-5], [-5e-5]])

    def change(normaliser):
        first, second = (normaliser.apply(np.zeros((1, 1)), np.ones((1, 2)), t).item() for t in (cohort, rounded))
        return abs(first / second - 1)

    assert change(Normaliser("as", 0.5, np.empty((0, 2)))) < 1e-4
    assert change(Normaliser("as", 0.5, np.empty((0, 2)), floor=0)) > 0.05


def test_fusion_recovers_the_true_likelihood_ratio(rng):
    genuine = np.arange(200_000) < 20_000
    scores = rng.normal(size=(len(genuine), 2)) * [1, 10] + genuine[:, None] * [2, 10]
    fitted = calibration.fit(scores, genuine)
    assert [*fitted.weights, fitted.offset] == pytest.approx([2, 0.1, -2.5], rel=0.05)


def test_a_small_dev_set_does_not_set_similar_systems_against_each_other():
    genuine, negative = np.arange(900) < 90, 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        scores = (rng.normal(size=900) + 6 * genuine)[:, None] + 0.3 * rng.normal(size=(900, 4))
        negative += (calibration.fit(scores, genuine).weights < 0).any()
    assert negative == 0


def test_separable_scores_and_nan_give_finite_weights():
    scores, genuine = np.array([[0.0], [1], [2], [np.nan], [10], [11]]), np.arange(6) > 3
    llrs = calibration.fit(scores, genuine)(scores)
    assert -10 < llrs[2] < 0 < llrs[4] < 10


def test_cross_validation_exposes_a_fusion_that_only_fits_dev(rng):
    model, probe = (axis.ravel() for axis in np.indices((30, 30)))
    noise, genuine = rng.normal(size=(900, 25)), model == probe

    def eer(scores):
        return Scores.of(scores[genuine], scores[~genuine]).eer

    assert eer(calibration.fit(noise, genuine)(noise)) < 0.35 < eer(calibration.cross_validate(noise, model, probe))
