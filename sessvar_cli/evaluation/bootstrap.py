"""Uncertainty from resampling people. Trials that share a person are far from independent.

A resample draws as many people as there are, with replacement. A genuine trial then counts once for each
draw of its person, and an impostor trial once for each pair of draws of its two people.
"""

import numpy as np
import scipy  # its modules load on first use

from sessvar_cli.arrays import Array
from sessvar_cli.evaluation.trials import Trials

LEVELS = 32  # thresholds taken from each class, among which a resample finds its EER
BLOCK = 1 << 24  # values of a product in hand at once


def resample_hter(trials: Trials, threshold: float, resamples: int, rng: np.random.Generator) -> Array:
    """HTER at a fixed threshold in each resample. Equal generators pair the resamples of two systems."""
    far, frr = rates(trials, np.array([threshold]), resamples, rng)
    return (far + frr)[0] / 2


def resample_eer(trials: Trials, resamples: int, rng: np.random.Generator) -> Array:
    """Each resample's own EER."""
    scores = trials.scores
    shares = np.linspace(0, min(1.0, 3 * scores.eer + 0.03), LEVELS)
    genuine = scores.genuine[(shares * (len(scores.genuine) - 1)).astype(int)]
    impostor = scores.impostor[((1 - shares) * (len(scores.impostor) - 1)).astype(int)]
    thresholds = np.unique([*genuine[genuine > impostor[-1]], *np.nextafter(impostor, np.inf), scores.eer_threshold])
    far, frr = rates(trials, thresholds, resamples, rng)
    nearest = np.nan_to_num(np.abs(far - frr)).argmin(0)
    return (far + frr)[nearest, np.arange(resamples)] / 2


def interval(values: Array, people: int) -> tuple[float, float] | None:
    """The 95% percentile interval, widened for few people as Student's t widens a normal one.

    None when the resamples all agree, which shows only that there are too few people or errors.
    """
    values = values[~np.isnan(values)]
    if people < 2 or not len(values):
        return None
    tail = scipy.special.ndtr(np.sqrt(people / (people - 1)) * scipy.special.stdtrit(people - 1, 0.025))
    low, high = np.quantile(values, [tail, 1 - tail])
    return (float(low), float(high)) if low < high else None


def p_value(differences: Array, people: int) -> float:
    """Two-sided, for paired differences being zero. It is below 0.05 when `interval` excludes zero.

    Unless it is at its floor: the resamples cannot show a tail of less than one of them, which few people need.
    """
    differences = differences[~np.isnan(differences)]
    rarer = min((differences <= 0).sum(), (differences >= 0).sum())
    tail = min(0.5, (rarer + 1) / (len(differences) + 1))
    return float(2 * scipy.special.stdtr(people - 1, scipy.special.ndtri(tail) * np.sqrt((people - 1) / people)))


def rates(trials: Trials, thresholds: Array, resamples: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """FAR and FRR, (thresholds, resamples); NaN where a resample lacks the class."""
    people = trials.people
    bins = len(thresholds) + 1
    claimants, claimant_number = np.unique(trials.model_person, return_inverse=True)
    genuine = np.zeros((bins, people))
    impostor = scipy.sparse.csr_array((bins * len(claimants), people), dtype=np.float32)
    for part, claimed, true in trials.chunks():
        passed = thresholds.searchsorted(trials.score[part], "right")
        scored = ~np.isnan(trials.score[part])
        same = scored & (claimed == true)
        other = scored & (claimed != true)
        np.add.at(genuine, (passed[same], true[same]), 1)
        cells = passed[other] * len(claimants) + claimant_number[trials.model[part][other]], true[other]
        impostor += scipy.sparse.csr_array((np.ones(len(cells[1]), np.float32), cells), shape=impostor.shape)

    step = max(1, BLOCK // max(impostor.shape))
    counts = []
    for start in range(0, resamples, step):
        draws = rng.multinomial(people, np.full(people, 1 / people), min(step, resamples - start))
        draws = draws.T.astype(np.float32)
        pairs = np.einsum("bpr,pr->br", (impostor @ draws).reshape(bins, len(claimants), -1), draws[claimants])
        counts.append(np.stack([pairs, genuine @ draws]).cumsum(1))
    below = np.concatenate(counts, axis=2)
    rejected = below[:, :-1] / np.where(below[:, -1:] > 0, below[:, -1:], np.nan)
    return 1 - rejected[0], rejected[1]
