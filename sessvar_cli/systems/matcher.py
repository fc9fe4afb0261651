"""A loaded system with its cohort: from encoded samples to normalised scores."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.scoring.normalisation import Normaliser
from sessvar_cli.systems.base import System


@dataclass(frozen=True, eq=False)
class Matcher:
    """Models and probes carry what normalises them, so that any model can meet any probe."""

    system: System
    normaliser: Normaliser
    t_models: Array | None
    z_probes: Array | None
    z_people: Array | None = None  # of a site's cohort, whose people may come to be verified themselves

    def enroll(self, samples: Arrays, owner: Array) -> Arrays:
        models = self.system.enroll(samples, owner)
        if self.z_probes is None:
            return {"models": models, "spread": np.ones((len(models), 2))}
        z_scores = self.system.compare(models, self.z_probes)
        if self.z_people is not None:
            z_scores = without_nearest(z_scores, self.z_people)
        return {"models": models, "spread": self.normaliser.spread(z_scores)}

    def prepare(self, samples: Arrays, owner: Array) -> Arrays:
        probes = self.system.prepare(samples, owner)
        if self.t_models is None:
            return {"probes": probes, "t_scores": np.zeros((len(probes), 1), np.float32)}
        t_scores = self.system.compare(self.t_models, probes).T
        if self.z_people is not None:
            t_scores = without_nearest(t_scores, np.arange(len(self.t_models)))
        return {"probes": probes, "t_scores": t_scores}

    def compare(self, enrolled: Arrays, prepared: Arrays) -> Array:
        scores = self.system.compare(enrolled["models"], prepared["probes"])
        return self.normaliser.apply(scores, enrolled["spread"], prepared["t_scores"].T)


def without_nearest(scores: Array, person: Array) -> Array:
    """Scores against a cohort (rows, members), with NaN for the one `person` (members,) that each row matches best.

    That may be the row's own person, whose high scores would widen the spread and so lower every score.
    """
    belongs = person[:, None] == np.unique(person)
    nearest = (scores @ (belongs / belongs.sum(0))).argmax(1)
    return np.where(belongs.T[nearest], np.nan, scores)
