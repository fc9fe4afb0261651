"""The worst false accepts and false rejects, where wrong labels and bad annotations show."""

from collections.abc import Iterable

import numpy as np

from sessvar_cli.evaluation.summary import Row
from sessvar_cli.evaluation.trials import Decisions

KINDS = ("false accept", "false reject")


def worst(folds: Iterable[Decisions], count: int) -> list[Row]:
    """Of each kind, the `count` errors that lie furthest on the wrong side of their threshold."""
    found = [row for fold in folds for kind in KINDS for row in _worst(fold, kind, count)]
    found.sort(key=lambda row: -row["margin"])
    return [row for kind in KINDS for row in [one for one in found if one["error"] == kind][:count]]


def _worst(decisions: Decisions, kind: str, count: int) -> list[Row]:
    trials = decisions.trials
    threshold = np.float64(decisions.threshold)  # a Python float would be rounded to the scores' type
    if kind == "false accept":
        wrong = np.flatnonzero(~trials.genuine & (trials.score >= threshold))
    else:
        wrong = np.flatnonzero(trials.genuine & (trials.score < threshold))
    margins = np.abs(trials.score[wrong] - threshold)
    rows = []
    for place in np.argsort(-margins, kind="stable")[:count]:
        trial = wrong[place]
        row = {"error": kind, "score": float(trials.score[trial]), "margin": float(margins[place])}
        for role, listing, index in (("model", trials.models, trials.model), ("probe", trials.probes, trials.probe)):
            row[f"{role}_person"] = listing.people[index[trial]] if listing.people else ""
            row[role] = (listing.paths or listing.ids)[index[trial]]
        rows.append(row)
    return rows
