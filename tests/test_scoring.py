import numpy as np
import pytest

from sessvar_cli.evaluation import selection
from sessvar_cli.evaluation.rates import Scores
from sessvar_cli.evaluation.trials import Trials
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


def test_where_dev_separates_the_stronger_system_gets_the_weight(rng):
    genuine = np.arange(900) < 90
    scores = rng.normal(size=(900, 3)) + genuine[:, None] * [12, 4, 0]
    weights = calibration.fit(scores, genuine).weights
    np.testing.assert_allclose(weights / weights[0], [1, 1 / 3, 0], atol=0.1)


def test_fusion_does_not_depend_on_a_systems_scale_or_sign(rng):
    genuine = np.arange(900) < 90
    scores = rng.normal(size=(900, 3)) + genuine[:, None] * [6, 4, 3]
    other = scores * [1e-3, -50, 1] + 7
    np.testing.assert_allclose(calibration.fit(other, genuine)(other), calibration.fit(scores, genuine)(scores), 1e-4)


def test_cross_validation_of_two_people_still_gives_likelihood_ratios(rng):
    model, probe = (axis.ravel() % 2 for axis in np.indices((2, 200)))
    genuine = model == probe
    fused = calibration.cross_validate(100 + rng.normal(size=(400, 2)) + 3 * genuine[:, None], model, probe)
    assert Scores.of(fused[genuine], fused[~genuine]).cllr() < 0.2


def trials(rng, separation):
    genuine = np.arange(1000) < 100
    return Trials.labelled(rng.normal(size=1000) + separation * genuine, genuine)


def test_risk_is_the_eer_and_still_discriminates_without_errors(rng):
    poor, good, better = (trials(rng, separation) for separation in (2, 7, 9))
    assert selection.risk(poor) == pytest.approx(100 * poor.scores.eer)
    assert good.scores.eer == better.scores.eer == 0
    assert 0.1 > selection.risk(good) > selection.risk(better)
    assert selection.risk(Trials.labelled(1.0 * good.genuine, good.genuine)) == 0


@pytest.mark.parametrize("separation", [1, 3, 5, 8])
@pytest.mark.parametrize("count", [1, 5, 40])
def test_dropping_the_hardest_trials_never_lowers_the_risk(rng, separation, count):
    whole = trials(rng, separation)
    hardest_genuine = np.argsort(np.where(whole.genuine, whole.score, np.inf))[:count]
    hardest_impostors = np.argsort(np.where(whole.genuine, np.inf, -whole.score))[:count]
    for dropped in (hardest_genuine, hardest_impostors):
        scores = whole.score.copy()
        scores[dropped] = np.nan
        assert selection.risk(Trials.labelled(scores, whole.genuine)) >= selection.risk(whole) - 1e-9


@pytest.mark.parametrize(("genuine", "chosen"), [(90, "fusion s"), (300, "fusion none"), (5000, "isv s")])
def test_a_plainer_row_must_win_clearly_while_errors_are_few(genuine, chosen):
    rows = [
        {"name": "isv s", "norm": "s", "dev_risk": 1.0},
        {"name": "fusion none", "norm": "none", "dev_risk": 1.1 if genuine > 1000 else 0.1, "cross_validated": True},
        {"name": "fusion s", "norm": "s", "dev_risk": 1.5, "cross_validated": True},
    ]
    marked = selection.select([row | {"dev_genuine": genuine} for row in rows])
    assert [row["name"] for row in marked if row["selected"]] == [chosen]


def test_a_fusion_accepts_at_even_odds_until_dev_has_errors_enough(rng):
    assert selection.fused_threshold(trials(rng, 7)) == 0
    poor = trials(rng, 2)
    assert selection.fused_threshold(poor) == poor.scores.eer_threshold


@pytest.mark.parametrize("sentinel", [-999, -1e30, 1e30])
@pytest.mark.parametrize("systems", [1, 2])
def test_a_sentinel_score_does_not_decide_the_fit(rng, sentinel, systems):
    genuine = np.arange(768) < 96
    scores = rng.normal(size=(768, systems)) + 2.5 * genuine[:, None]
    marked = scores.copy()
    marked[[0, -1], 0] = sentinel
    llrs = calibration.fit(marked, genuine)(scores)
    clean = calibration.fit(scores, genuine)(scores)
    assert Scores.of(llrs[genuine], llrs[~genuine]).cllr() < Scores.of(clean[genuine], clean[~genuine]).cllr() + 0.06


def test_calibration_keeps_the_order_of_a_useless_system(rng):
    genuine = np.arange(500) < 100
    scores = rng.normal(size=(500, 1)) - genuine[:, None]
    llrs = calibration.fit(scores, genuine)(scores)
    assert (np.argsort(llrs) == np.argsort(scores[:, 0])).all()
    assert np.abs(llrs).max() < 0.01
