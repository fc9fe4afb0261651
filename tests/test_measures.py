"""Failures, costs, open sets, groups and folds, against scikit-learn or a direct calculation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import accuracy_score, log_loss, roc_curve, top_k_accuracy_score

from sessvar_cli.errors import UserError
from sessvar_cli.evaluation import conditions, folds, metrics, mistakes, summary
from sessvar_cli.evaluation.identification import Searches
from sessvar_cli.evaluation.metrics import Options
from sessvar_cli.evaluation.rates import Cost, Scores
from sessvar_cli.evaluation.trials import Decisions, Listing, Trials, pooled
from sessvar_cli.reporting import outlines, plots, tables

seeds = st.integers(0, 10_000)
OPTIONS = Options(resamples=100)


def matrix(seed, enrolled=5, people=8, shots=4, failing=0.0, gap=2):
    """Rounded scores, so that some tie, of every probe against every model; and the same as trials."""
    rng = np.random.default_rng(seed)
    owner = np.arange(people).repeat(shots)
    scores = (rng.normal(size=(len(owner), enrolled)) + gap * (owner[:, None] == np.arange(enrolled))).round(1)
    scores[1:][rng.random(len(owner) - 1) < failing] = np.nan
    probe, model = (axis.ravel() for axis in np.indices(scores.shape))
    cameras = ["xy"[shot % 2] for shot in range(len(owner))]
    models = Listing(
        [f"m{p}" for p in range(enrolled)], [f"p{p}" for p in range(enrolled)], {"camera": cameras[:enrolled]}
    )
    columns = {"camera": cameras, "sex": ["ffm"[p % 3] for p in owner]}
    probes = Listing([f"s{i}" for i in range(len(owner))], [f"p{p}" for p in owner], columns)
    return scores, owner, Trials.listed(scores.ravel(), model, probe, models, probes)


def row_of(dev, test=None, options=OPTIONS):
    groups = {"dev": dev} | ({"eval": test} if test else {})
    return summary.summarise(groups.get, list(groups), options)[0] | {"system": "a", "norm": "none"}


@given(seeds)
def test_frr_with_failures_is_that_of_iso_19795(seed):
    trials = matrix(seed, people=5, failing=0.3)[2]
    row = row_of(matrix(seed + 1)[2], trials)
    fta, fnmr = row["eval_fta"] / 100, row["eval_frr"] / 100
    assert fta == pytest.approx(np.isnan(trials.score).mean())
    assert row["eval_frr_with_fta"] == pytest.approx(100 * (fta + fnmr * (1 - fta)))
    decided = np.where(np.isnan(trials.score), ~trials.genuine, trials.score >= row["threshold"])
    assert row["accuracy"] == pytest.approx(100 * accuracy_score(trials.genuine, decided))
    assert row["eval_error"] == pytest.approx(
        50 * (decided[~trials.genuine].mean() + 1 - decided[trials.genuine].mean())
    )


@given(seeds, st.sampled_from([Cost(0.01), Cost(0.01, 10, 1), Cost(0.7, 1, 0.5)]))
def test_costs_against_the_roc(seed, cost):
    trials = matrix(seed)[2]
    far, hits, _ = roc_curve(trials.genuine, trials.score, drop_intermediate=False)
    miss, alarm = cost.prior * cost.miss_cost, (1 - cost.prior) * cost.false_alarm_cost
    accepted = trials.score >= np.log(alarm / miss)
    actual = miss * (~accepted)[trials.genuine].mean() + alarm * accepted[~trials.genuine].mean()
    (found,) = row_of(trials, options=Options(costs=(cost,), resamples=100, llr=True))["dev_costs"]
    assert found["min_dcf"] == pytest.approx((miss * (1 - hits) + alarm * far).min() / min(miss, alarm))
    assert found["actual_dcf"] == pytest.approx(actual / min(miss, alarm))


@given(seeds, st.sampled_from([0.02, 0.5, 0.9]))
def test_cross_entropy_against_log_loss(seed, prior):
    trials = matrix(seed)[2]
    weights = np.where(trials.genuine, prior / trials.genuine.sum(), (1 - prior) / (~trials.genuine).sum())
    posterior = 1 / (1 + np.exp(-trials.score) * (1 - prior) / prior)
    best = IsotonicRegression().fit_transform(trials.score, trials.genuine, sample_weight=weights)
    for measure, predicted in ((trials.scores.cllr, posterior), (trials.scores.min_cllr, best)):
        assert measure(prior) == pytest.approx(log_loss(trials.genuine, predicted, sample_weight=weights) / np.log(2))


def test_only_likelihood_ratios_have_cllr_and_an_actual_cost():
    row = row_of(matrix(0)[2])
    assert (row["dev_cllr"], row["dev_costs"][0]["actual_dcf"]) == (None, None)


@given(seeds, st.sampled_from([-1, 0.5, 2]))
def test_open_set_rates_against_a_search_for_each_probe(seed, threshold):
    scores, owner, trials = matrix(seed, failing=0.1)
    known = [
        (row[person], np.delete(row, person).max()) for row, person in zip(scores, owner, strict=True) if person < 5
    ]
    strangers = np.array([row.max() for row in scores[owner >= 5] if not np.isnan(row).all()])

    def identified(at):
        return np.mean([own > rival and own >= at for own, rival in known])

    searches = Searches.of(trials)
    assert searches.dir(threshold) == pytest.approx(identified(threshold))
    assert searches.fpir(threshold) == pytest.approx((strangers >= threshold).mean())
    allowed = [at for at in np.arange(-4.05, 7, 0.1) if (strangers >= at).mean() <= 0.25]
    assert searches.dir_at(0.25) == pytest.approx(max(map(identified, allowed)))
    assert searches.cmc[0] == pytest.approx(identified(-np.inf))
    assert searches.dir_at(0.01) is None


def test_the_cmc_is_top_k_accuracy(rng):
    scores, owner, trials = matrix(0, people=5, shots=20, gap=1)
    scores += rng.normal(size=scores.shape) / 100
    expected = [top_k_accuracy_score(owner, scores, k=k) for k in range(1, 5)]
    assert Searches.of(trials).cmc == pytest.approx([*expected, 1])


def test_rank_1_never_stands_alone_when_probes_are_not_enrolled():
    further, open_set, _ = tables.measures([row_of(matrix(0, gap=20)[2])], OPTIONS)
    assert further.rows[0][further.header.index("rank-1")] == "100.00"
    assert any("not enrolled" in note for note in further.notes)
    assert open_set.rows[0][-1] == "12"
    assert len(list(tables.measures([row_of(matrix(0, people=5)[2])], OPTIONS))) == 2


def test_a_new_metric_is_one_function(monkeypatch):
    for module in (metrics, summary, tables):
        monkeypatch.setattr(module, "METRICS", dict(metrics.METRICS) if module is metrics else metrics.METRICS)

    @metrics.metric("top score")
    def top(evidence):
        return evidence.trials.score.max()

    rows = {str(seed): row_of(matrix(seed)[2]) for seed in (0, 1)}
    mean = folds.mean_row(rows, {"dev": 0})
    assert mean["dev_top"] == pytest.approx((matrix(0)[0].max() + matrix(1)[0].max()) / 2)
    table = next(tables.measures([mean], OPTIONS))
    assert table.rows[0][table.header.index("top score")] == f"{mean['dev_top']:.4f}"


@pytest.mark.parametrize(
    ("text", "side", "value", "wanted"),
    [
        ("Sex", "same", "m", lambda model, probe, owner: (model % 3 == 2) & (owner % 3 == 2)),
        ("probe:sex", "probe", "m", lambda model, probe, owner: owner % 3 == 2),
        ("camera", "probe", "y", lambda model, probe, owner: probe % 2 == 1),
        ("model:camera", "model", "y", lambda model, probe, owner: model % 2 == 1),
        ("pair:camera", "pair", "x / y", lambda model, probe, owner: (model % 2 == 0) & (probe % 2 == 1)),
    ],
)
def test_conditions_against_a_mask(text, side, value, wanted):
    _, owner, trials = matrix(3, enrolled=9, people=9, gap=1)
    rows = conditions.by_value(Decisions(trials, 0.5), conditions.Split.parse(text, trials), 200)
    row = next(row for row in rows if row["value"] == value)
    kept = wanted(trials.model, trials.probe, owner[trials.probe])
    assert row["side"] == side
    assert row["far"] == pytest.approx(100 * (trials.score[kept & ~trials.genuine] >= 0.5).mean())
    assert row["frr"] == pytest.approx(100 * (trials.score[kept & trials.genuine] < 0.5).mean())
    assert row["far_interval"][0] < row["far"] < row["far_interval"][1]
    assert row["far_ratio"] == max(one["far"] for one in rows) / min(one["far"] for one in rows)


def test_a_side_without_the_column_is_named():
    trials = matrix(0)[2]
    bare = Trials.listed(trials.score, trials.model, trials.probe, trials.models._replace(columns={}), trials.probes)
    with pytest.raises(UserError, match="The models have no column 'camera'"):
        conditions.Split.parse("model:camera", bare)


def test_pooled_folds_keep_each_folds_decisions():
    parts = [Decisions(matrix(seed, shots=seed)[2], seed / 3) for seed in (2, 3)]
    whole = pooled(parts)
    assert (whole.trials.score >= 0).tolist() == [bool(s >= at) for trials, at in parts for s in trials.score]
    assert whole.trials.genuine.tolist() == [bool(label) for trials, _ in parts for label in trials.genuine]


def test_the_worst_errors_are_the_furthest_on_the_wrong_side():
    scores, _, trials = matrix(0)
    scores[30, 2], scores[5, 1] = 9, -9
    accept, _, reject, _ = mistakes.worst([Decisions(trials, 1.5)], 2)
    assert (accept["error"], accept["model"], accept["probe"], accept["probe_person"]) == (
        "false accept",
        "m2",
        "s30",
        "p7",
    )
    assert (reject["error"], reject["model"], reject["probe"], reject["score"]) == ("false reject", "m1", "s5", -9)


def test_means_over_folds_and_their_paired_test():
    def mean(gap):
        rows = {f"f{i}": row_of(matrix(i, gap=gap)[2], matrix(9 + i, gap=gap)[2]) for i in range(5)}
        return folds.mean_row(rows, {"dev": 0, "eval": 0})

    first, second = mean(2), mean(1)
    for key in ("eval_hter", "dev_eer", "accuracy"):
        values = [fold[key] for fold in first["folds"]]
        assert (first[key], first[f"{key}_standard_error"]) == pytest.approx((np.mean(values), stats.sem(values)))
    assert first["eval_genuine"] == 100
    expected = stats.ttest_rel(*([fold["eval_hter"] for fold in row["folds"]] for row in (first, second)))
    test = folds.compare(first, second)
    assert (test["p"], *test["interval"]) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


def test_the_standard_error_of_repeated_splits_allows_for_shared_people(rng):
    means, errors = [], []
    for _ in range(2000):
        people = rng.normal(size=30)
        splits = [rng.permutation(30)[:10] for _ in range(8)]
        values = [people[split].mean() for split in splits]
        means.append(np.mean(values))
        errors.append(folds.standard_error(values, folds.overlap(splits)))
    assert np.mean(np.square(errors)) == pytest.approx(np.var(means), rel=0.1)


@pytest.mark.parametrize("gap", [0.3, 3, 30])
def test_the_det_holds_every_quoted_point(rng, gap):
    genuine = np.arange(40_000) < 500
    trials = Trials.labelled(rng.normal(size=len(genuine)) + gap * genuine, genuine)
    outline = outlines.Outline.of(trials.scores, Decisions(trials, trials.scores.eer_threshold), OPTIONS, llr=True)
    points = outline.verification.points
    assert points["FAR 0.1%"][1] == Scores.frr_at(trials.scores, 0.001)
    (axes,) = plots.det({"a": [outline]}).axes
    marks = np.concatenate([line.get_xydata() for line in axes.lines[1:]])
    axes.figure.draw_without_rendering()
    assert axes.figure.legends[0].get_window_extent().width < axes.figure.bbox.width
    assert len(marks) == len(points) == 4
    assert all(axes.viewLim.contains(*mark) for mark in marks)
    true = stats.norm.ppf(list(points.values()))
    assert marks[np.isfinite(true)] == pytest.approx(true[np.isfinite(true)])
