"""Choosing between systems and settings, on dev alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sessvar_cli.evaluation.trials import Trials


def risk(trials: Trials) -> float:
    """The error rate to expect, in percent. A trial with no score counts as an error, so dropping one never pays."""
    scores = trials.scores
    threshold = scores.eer_threshold
    genuine = np.count_nonzero(trials.genuine)
    impostor = len(trials.score) - genuine
    accepted = (1 - scores.frr(threshold)) * len(scores.genuine) / genuine
    rejected = (1 - scores.far(threshold)) * len(scores.impostor) / impostor
    return 100 * float(1 - (accepted + rejected) / 2)


def rank(row: Mapping[str, Any]) -> tuple[float, bool]:
    """A key that sorts rows best first: by dev's risk, and in a tie the normalised one. Eval has no say."""
    return row["dev_risk"], row["norm"] == "none"


def select(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Mark the first of the best rows."""
    best = min(rows, key=rank, default=None)
    return [row | {"selected": row is best} for row in rows]
