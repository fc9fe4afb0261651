"""Means over folds, with their standard errors, and paired tests over folds."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import scipy  # its modules load on first use

from sessvar_cli.evaluation.summary import HEADLINES, Row, reported

COUNTS = ("genuine", "impostor", "not_acquired", "strangers")  # these add up


def overlap(people: Sequence[Collection[str]]) -> float:
    """The mean share of their people that two folds have in common."""
    sets = [set(fold) for fold in people]
    return float(np.mean([2 * len(a & b) / (len(a) + len(b)) for a, b in combinations(sets, 2)] or 0))


def standard_error(values: Sequence[float], shared: float = 0.0) -> float | None:
    """Of the mean. Folds that share people agree more than chance, which Nadeau and Bengio's term allows for.

    Folds that share all their people say nothing of others, so their error holds for those people alone.
    """
    if len(values) < 2:
        return None
    correction = shared / (1 - shared) if shared < 1 else 0
    return float(np.sqrt(np.var(values, ddof=1) * (1 / len(values) + correction)))


def mean_row(rows: Mapping[str, Row], overlaps: Mapping[str, float]) -> Row:
    """From each fold's row, by name, and each group's `overlap`."""
    folds = list(rows.values())
    row = averaged(folds)
    for group, shared in overlaps.items():
        for key in (HEADLINES[group], f"{group}_accuracy"):
            row[f"{key}_standard_error"] = standard_error([fold[key] for fold in folds], shared)
        name = HEADLINES[group]
        ends = _interval(row[name], row[f"{name}_standard_error"], len(folds))
        row[f"{name}_interval"] = ends and np.clip(ends, 0, 100).tolist()
        row[f"{group}_overlap"] = shared
        for key in (f"{group}_{count}" for count in COUNTS):
            row[key] = None if row[key] is None else sum(fold[key] for fold in folds)
    row["accuracy_standard_error"] = row[f"{reported(row)}_accuracy_standard_error"]
    return row | {"folds": [{"fold": name} | fold for name, fold in rows.items()]}


def averaged(values: Sequence[Any]) -> Any:
    """The mean of numbers, or of each number in like dicts or lists. What any of them lacks is None."""
    first = values[0]
    if all(value == first for value in values):
        return first
    if any(value is None or isinstance(value, str) for value in values):
        return None
    if isinstance(first, dict):
        return {key: averaged([value.get(key) for value in values]) for key in first}
    if isinstance(first, list | tuple):
        return [averaged(items) for items in zip(*values, strict=False)]
    return float(np.mean(values))


def compare(first: Row, second: Row) -> Row:
    """The interval and p value of a paired t-test over the folds of two mean rows."""
    group = reported(first)
    key = f"{group}_error"
    differences = [a[key] - b[key] for a, b in zip(first["folds"], second["folds"], strict=True)]
    mean = float(np.mean(differences))
    error = standard_error(differences, first[f"{group}_overlap"])
    p = float(2 * scipy.special.stdtr(len(differences) - 1, -abs(mean) / error)) if error else None
    return {"interval": _interval(mean, error, len(differences)), "p": p}


def _interval(mean: float, error: float | None, folds: int) -> tuple[float, float] | None:
    """Student's 95% interval. Folds that agree exactly give none."""
    if not error:
        return None
    margin = float(scipy.special.stdtrit(folds - 1, 0.975)) * error
    return mean - margin, mean + margin
