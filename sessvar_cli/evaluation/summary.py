"""One row of a results table: every figure of one system's dev and eval trials. Rates are in percent."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy  # its modules load on first use

from sessvar_cli.arrays import Array
from sessvar_cli.evaluation import bootstrap, selection
from sessvar_cli.evaluation.metrics import METRICS, Evidence, Options
from sessvar_cli.evaluation.trials import Decisions, Trials

Row = dict[str, Any]
HEADLINES = {"dev": "dev_eer", "eval": "eval_hter"}


def summarise(
    load: Callable[[str], Trials], groups: Sequence[str], options: Options, threshold: float | None = None
) -> tuple[Row, Array]:
    """The row, and the last group's error in each resample. Only one group's trials are in memory at a time.

    Dev's figures are at its EER. Eval's are at `threshold`, which by default is that of dev's EER.
    A group's `error` is its EER or HTER with each failed trial counted as wrong. Paired tests use it, so that
    the system which skips the hard trials does not win by that.
    """
    row: Row = {"dev_eer": None, "eval_hter": None}
    resampled = np.empty(0)
    for group in groups:
        trials = load(group)
        trials.require_both_classes(group)
        if group == "dev":
            row["threshold"] = trials.scores.eer_threshold if threshold is None else threshold
            row["dev_risk"] = selection.risk(trials)
        fixed = None if group == "dev" else row["threshold"]
        name = HEADLINES[group]
        row[name], resampled = _error(trials, fixed, options.resamples)
        has_errors = row[name] > 0  # without any, every resample gives zero
        row[f"{name}_interval"] = bootstrap.interval(resampled, trials.people) if has_errors else None
        row[f"{group}_error"] = row[name]
        if trials.failures:
            row[f"{group}_error"], resampled = _error(trials.with_failures_as_errors(), fixed, options.resamples)
        evidence = Evidence(trials, trials.scores.eer_threshold if fixed is None else fixed, options)
        row |= {f"{group}_{key}": value for key, value in _figures(evidence).items()}
        del trials, evidence
    return row | {"accuracy": row[f"{groups[-1]}_accuracy"]}, resampled


def reported(row: Row) -> str:
    """The group that results are given for: eval or, without one, dev."""
    return "dev" if row["eval_hter"] is None else "eval"


def compare(differences: Array, people: int) -> Row:
    """The interval and p value of a paired test, from the difference between two systems in each resample."""
    return {
        "interval": bootstrap.interval(differences, people),
        "p": bootstrap.p_value(differences, people),
        "p_at_floor": bool((differences > 0).any() != (differences < 0).any() and differences.all()),
    }


def compare_trials(first: Decisions, second: Decisions, difference: float) -> Row:
    """The same where people are unknown: a z-test that takes the trials as independent, and so is too eager."""
    genuine = first.trials.genuine
    one, other = (~np.where(genuine, t.score >= at, t.score < at) for t, at in (first, second))
    changes = one.astype(np.int8) - other
    error = 50 * np.sqrt(sum(changes[kind].var() / np.count_nonzero(kind) for kind in (genuine, ~genuine)))
    margin = float(scipy.special.ndtri(0.975) * error)
    p = float(2 * scipy.special.ndtr(-abs(difference) / error)) if error else float(not difference)
    return {"interval": (difference - margin, difference + margin), "p": p}


def at_threshold(trials: Trials, threshold: float) -> Row:
    """Rates and counts. A rate is None where its class has no trial."""
    scores = trials.scores
    return {
        "far": 100 * float(scores.far(threshold)) if len(scores.impostor) else None,
        "frr": 100 * float(scores.frr(threshold)) if len(scores.genuine) else None,
        "fta": 100 * trials.failures / len(trials.score),
        "frr_with_fta": 100 * trials.frr_with_failures(threshold) if trials.genuine.any() else None,
        "genuine": len(scores.genuine),
        "impostor": len(scores.impostor),
        "not_acquired": trials.failures,
    }


def _error(trials: Trials, threshold: float | None, resamples: int) -> tuple[float, Array]:
    """HTER at the threshold or, without one, EER; and the same in each resample of people."""
    rng = np.random.default_rng(0)
    error = trials.scores.eer if threshold is None else float(trials.scores.hter(threshold))
    if trials.anonymous:
        return 100 * error, np.empty(0)
    if threshold is None:
        return 100 * error, 100 * bootstrap.resample_eer(trials, resamples, rng)
    return 100 * error, 100 * bootstrap.resample_hter(trials, threshold, resamples, rng)


def _figures(evidence: Evidence) -> Row:
    trials, threshold, options = evidence.trials, evidence.threshold, evidence.options
    scores = trials.scores
    right = np.count_nonzero(scores.genuine >= threshold) + np.count_nonzero(scores.impostor < threshold)
    costs = [
        cost._asdict()
        | {
            "min_dcf": scores.min_dcf(cost.effective_prior),
            "actual_dcf": scores.actual_dcf(cost.effective_prior) if options.llr else None,
        }
        for cost in options.costs
    ]
    return {
        **at_threshold(trials, threshold),
        "accuracy": 100 * right / len(trials.score),
        "people": None if trials.anonymous else trials.people,
        "strangers": evidence.searches.strangers if evidence.searches else None,
        **{name: metric.of(evidence) for name, metric in METRICS.items()},
        "costs": costs,
    }
