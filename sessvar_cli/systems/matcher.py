"""A loaded system with its cohort: from encoded samples to normalised scores.

A person who is in the cohort matches it well, which widens the spread and so lowers that person's every score.
So a model's own person is left out where it is known. A site's cohort is its users, so there the nearest always is.
"""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.scoring.normalisation import Normaliser
from sessvar_cli.systems.base import System

OUTSIDER = -1  # in place of a number among the cohort's people


@dataclass(frozen=True, eq=False)
class Matcher:
    """Models and probes carry what normalises them, so that any model can meet any probe."""

    system: System
    normaliser: Normaliser
    t_models: Array | None = None
    z_probes: Array | None = None
    t_people: Array | None = None  # whose those are, by number
    z_people: Array | None = None
    of_site: bool = False

    def enroll(self, samples: Arrays, owner: Array, person: Array) -> Arrays:
        """`person` is each model's number among the cohort's people."""
        models = self.system.enroll(samples, owner)
        spread = np.ones((len(models), 2))
        if self.z_probes is not None:
            z_scores = self.system.compare(models, self.z_probes)
            if self.z_people is not None and self.of_site:
                z_scores = without_nearest(z_scores, self.z_people)
            elif self.z_people is not None:
                z_scores = _without(z_scores, person[:, None] == self.z_people)
            spread = self.normaliser.spread(z_scores)
        return {"models": models, "spread": spread, "person": person}

    def against_cohort(self, probes: Array) -> Arrays:
        """The system's prepared probes, with their scores against the T-models."""
        if self.t_models is None:
            return {"probes": probes, "t_scores": np.zeros((len(probes), 1), np.float32)}
        t_scores = self.system.compare(self.t_models, probes).T
        if self.of_site:
            t_scores = without_nearest(t_scores, np.arange(len(self.t_models)))
        return {"probes": probes, "t_scores": t_scores}

    def compare(self, enrolled: Arrays, prepared: Arrays) -> Array:
        """A model's own T-model matters only where it is the probe's nearest, and is left out there."""
        scores = self.system.compare(enrolled["models"], prepared["probes"])
        t_scores = prepared["t_scores"]
        normalised = self.normaliser.apply(scores, enrolled["spread"], t_scores.T)
        if self.t_people is None:
            return normalised
        nearest = self.t_people[t_scores.argmax(1)]
        if not (own := enrolled["person"][:, None] == nearest).any():
            return normalised
        others = _without(t_scores, nearest[:, None] == self.t_people)
        return np.where(own, self.normaliser.apply(scores, enrolled["spread"], others.T), normalised)


def without_nearest(scores: Array, person: Array) -> Array:
    """Scores against a cohort (rows, members), less the one `person` (members,) that each row matches best."""
    belongs = person[:, None] == np.unique(person)
    nearest = (scores @ (belongs / belongs.sum(0))).argmax(1)
    return _without(scores, belongs.T[nearest])


def _without(scores: Array, left_out: Array) -> Array:
    """With NaN for some of each row, unless too few would remain to have a spread."""
    enough = np.count_nonzero(~left_out, axis=1, keepdims=True) > 1
    return np.where(left_out & enough, np.nan, scores)
