from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression
from scipy.stats import norm

from sessvar_cli.evaluation import bootstrap, selection, summary
from sessvar_cli.evaluation.identification import Searches
from sessvar_cli.evaluation.rates import Scores, expected_performance
from sessvar_cli.evaluation.trials import Trials

tied_scores = st.lists(st.integers(-6, 6), min_size=1, max_size=25).map(np.array)


def rates(genuine, impostor, threshold):
    return Fraction(int((impostor >= threshold).sum()), len(impostor)), Fraction(
        int((genuine < threshold).sum()), len(genuine)
    )


@given(tied_scores, tied_scores)
def test_eer_against_every_midpoint(genuine, impostor):
    distinct = np.unique([*genuine, *impostor])
    candidates = list((distinct[1:] + distinct[:-1]) / 2)[::-1] or [distinct[0]]
    threshold = min(candidates, key=lambda candidate: abs(np.subtract(*rates(genuine, impostor, candidate))))
    scores = Scores.of(genuine, impostor)
    assert (scores.eer_threshold, scores.eer) == (
        threshold,
        pytest.approx(sum(rates(genuine, impostor, threshold)) / 2),
    )


@given(tied_scores, tied_scores)
def test_other_measures_against_every_threshold(genuine, impostor):
    scores, points = Scores.of(genuine, impostor), [rates(genuine, impostor, t) for t in range(-6, 8)]
    assert scores.min_dcf(0.2) == pytest.approx(min(0.2 * frr + 0.8 * far for far, frr in points) / 0.2)
    assert scores.auc() == pytest.approx(np.mean(np.sign(genuine[:, None] - impostor) + 1) / 2)
    least = min(frr for far, frr in points if far <= Fraction(1, 4))
    assert scores.frr_at(0.25) == (pytest.approx(least) if len(impostor) >= 4 else None)
    assert scores.cllr() == pytest.approx(
        (np.log2(1 + np.exp(-genuine)).mean() + np.log2(1 + np.exp(impostor)).mean()) / 2
    )
    levels = np.unique([*genuine, *impostor])
    ours, theirs = ((side[:, None] == levels).mean(0) for side in (genuine, impostor))
    best = isotonic_regression(ours / (ours + theirs), weights=ours + theirs).x
    cost = -np.log2(best[levels.searchsorted(genuine)]).mean() - np.log2(1 - best[levels.searchsorted(impostor)]).mean()
    assert scores.min_cllr() == pytest.approx(cost / 2, abs=1e-12)


def test_neighbouring_float32_scores_are_told_apart():
    low = np.float32(1)
    assert Scores.of(np.array([np.nextafter(low, np.float32(2))]), np.array([low])).eer == 0


def test_epc_applies_dev_thresholds_to_eval():
    dev, test = Scores.of([1, 3], [0, 2]), Scores.of([2, 2], [0, 0])
    assert expected_performance(dev, test, np.array([0.1, 0.9])).tolist() == [0, 0.5]


def test_cmc_counts_ties_against_and_ignores_strangers():
    matrix = np.array([[3.0, 1, 2], [1, 1, 0], [5, 4, 3], [9, 9, 9]])
    probe, model = (axis.ravel() for axis in np.indices(matrix.shape))
    trials = Trials.named(matrix.ravel(), model, probe, ("abc", "abcd"))
    assert Searches.of(trials).cmc == pytest.approx([1 / 3, 2 / 3, 1])
    assert Searches.of(trials.subset(np.arange(1, 12))) is None


def population(rng, people=40, probes=10, shift=0.0):
    """People differ in how well they match themselves and others. The true EER is norm.sf(1.5)."""
    owner = np.arange(people).repeat(probes)
    probe, model = (axis.ravel() for axis in np.indices((len(owner), people)))
    own, lamb, wolf = rng.normal(size=(3, people))
    genuine = 3 + shift + 0.6 * own[model] + 0.8 * rng.normal(size=len(model))
    impostor = 0.4 * lamb[model] + 0.4 * wolf[owner[probe]] + 0.68**0.5 * rng.normal(size=len(model))
    return Trials(np.where(model == owner[probe], genuine, impostor), model, probe, np.arange(people), owner)


def test_intervals_cover_the_truth_about_95_times_in_100(rng):
    covered = []
    for _ in range(200):
        trials = population(rng)
        spreads = bootstrap.resample_hter(trials, 1.5, 300, rng), bootstrap.resample_eer(trials, 300, rng)
        covered.append([low <= norm.sf(1.5) <= high for low, high in (bootstrap.interval(s, 40) for s in spreads)])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.04)


def test_a_resample_equals_drawing_the_people_out_in_full(rng):
    trials = population(rng, people=8, probes=3)
    draws = np.random.default_rng(5).multinomial(8, np.full(8, 1 / 8), 1)[0]
    claimed, true = trials.model_person[trials.model], trials.probe_person[trials.probe]
    times = np.where(claimed == true, draws[true], draws[claimed] * draws[true])
    drawn = Scores.of(*(trials.score[side].repeat(times[side]) for side in (trials.genuine, ~trials.genuine)))
    assert bootstrap.resample_hter(trials, 1.0, 1, np.random.default_rng(5)) == pytest.approx(drawn.hter(1.0))


def test_the_paired_test_finds_a_real_gain_and_no_other():
    def p_value(seed, shift):
        first, second = (population(np.random.default_rng(seed), shift=s) for s in (0, shift))
        noise = np.random.default_rng([seed, 1]).normal(size=(2, len(first.score))) * 0.3
        first.score[:], second.score[:] = first.score + noise[0], second.score + noise[1]
        spreads = (bootstrap.resample_hter(one, 1.5, 300, np.random.default_rng(0)) for one in (first, second))
        return bootstrap.p_value(np.subtract(*spreads), 40)

    assert np.mean([p_value(seed, 0) < 0.05 for seed in range(100)]) <= 0.08
    assert np.mean([p_value(seed, 0.7) < 0.05 for seed in range(20)]) >= 0.9


def test_resamples_that_all_agree_give_no_interval():
    assert bootstrap.interval(np.full(100, 50.0), 2) is None


def test_a_dev_set_without_errors_gets_no_interval_and_selects_the_normalised_row(rng):
    row, _ = summary.summarise(lambda _: population(rng, people=5, shift=50), ["dev"], summary.Options())
    assert (row["dev_eer"], row["dev_eer_interval"]) == (0, None)
    rows = selection.select([row | {"norm": "none"}, row | {"norm": "s"}])
    assert [one["selected"] for one in rows] == [False, True]
