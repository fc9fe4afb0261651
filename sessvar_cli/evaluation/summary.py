"""One row of a results table: every figure of one system's dev and eval trials. Rates are in percent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.evaluation import bootstrap
from sessvar_cli.evaluation.trials import Trials

Row = dict[str, Any]


@dataclass(frozen=True)
class Options:
    far: float = 0.001
    prior: float = 0.01
    resamples: int = 1000


def summarise(load: Callable[[str], Trials], groups: Sequence[str], options: Options) -> tuple[Row, Array]:
    """The row, and the last group's error rate in each resample. Only one group's trials are in memory at a time."""
    row: Row = {"dev_eer": None, "eval_hter": None}
    resampled = np.empty(0)
    for group in groups:
        trials, rng = load(group), np.random.default_rng(0)
        trials.require_both_classes(group)
        name = "dev_eer" if group == "dev" else "eval_hter"
        threshold = row["threshold"] = trials.scores.eer_threshold if group == "dev" else row["threshold"]
        if trials.anonymous:
            resampled = np.empty(0)
        elif group == "dev":
            resampled = 100 * bootstrap.resample_eer(trials, options.resamples, rng)
        else:
            resampled = 100 * bootstrap.resample_hter(trials, threshold, options.resamples, rng)
        row[name] = _percent(trials.scores.hter(threshold))
        row[f"{name}_interval"] = (
            bootstrap.interval(resampled, trials.people) if row[name] else None
        )  # no errors to resample
        row |= {f"{group}_{key}": value for key, value in _figures(trials, row["threshold"], options).items()}
        del trials
    return row, resampled


def by_condition(trials: Trials, conditions: Sequence[str], threshold: float) -> list[Row]:
    """Error rates at one threshold for each value that the probes' `conditions` take."""
    rows = []
    for value in sorted(set(conditions)):
        scores = trials.of_probes(np.array(conditions) == value).scores
        far = _percent(scores.far(threshold)) if len(scores.impostor) else None
        frr = _percent(scores.frr(threshold)) if len(scores.genuine) else None
        both = far is not None and frr is not None
        rows.append(
            {"value": value, "far": far, "frr": frr, "hter": _percent(scores.hter(threshold)) if both else None}
            | {"genuine": len(scores.genuine), "impostor": len(scores.impostor)}
        )
    return rows


def compare(first: Row, second: Row, differences: Array) -> Row:
    """A paired test of two systems, from the difference between their error rates in each resample."""
    measure, group = ("dev_eer", "dev") if first["eval_hter"] is None else ("eval_hter", "eval")
    people = first[f"{group}_people"]
    return {
        "first": first["system"],
        "second": second["system"],
        "norm": first["norm"],
        "measure": measure,
        "difference": first[measure] - second[measure],
        "interval": bootstrap.interval(differences, people),
        "p": bootstrap.p_value(differences, people),
    }


def select(rows: Sequence[Row]) -> list[Row]:
    """Mark the row with the lowest dev EER; in a tie, the first that is normalised. Eval has no say."""
    best = min(rows, key=lambda row: (row["dev_eer"], row["norm"] == "none"), default=None)
    return [row | {"selected": row is best} for row in rows]


def _figures(trials: Trials, threshold: float, options: Options) -> Row:
    scores, cmc = trials.scores, trials.cmc()
    return {
        "far": _percent(scores.far(threshold)),
        "frr": _percent(scores.frr(threshold)),
        "people": None if trials.anonymous else trials.people,
        "genuine": len(scores.genuine),
        "impostor": len(scores.impostor),
        "not_acquired": len(trials.score) - len(scores.genuine) - len(scores.impostor),
        "frr_at_far": _percent(scores.frr_at(options.far)),
        "min_dcf": scores.min_dcf(options.prior),
        "cllr": scores.cllr(),
        "min_cllr": scores.min_cllr(),
        "auc": scores.auc(),
        "rank_1": None if cmc is None else _percent(cmc[0]),
    }


def _percent(share: Array | float | None) -> float | None:
    return None if share is None else 100 * float(share)
