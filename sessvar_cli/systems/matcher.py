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

    def enroll(self, samples: Arrays, owner: Array) -> Arrays:
        models = self.system.enroll(samples, owner)
        if self.z_probes is None:
            return {"models": models, "spread": np.ones((len(models), 2))}
        return {"models": models, "spread": self.normaliser.spread(self.system.compare(models, self.z_probes))}

    def prepare(self, samples: Arrays, owner: Array) -> Arrays:
        probes = self.system.prepare(samples, owner)
        if self.t_models is None:
            return {"probes": probes, "t_scores": np.zeros((len(probes), 1), np.float32)}
        return {"probes": probes, "t_scores": self.system.compare(self.t_models, probes).T}

    def compare(self, enrolled: Arrays, prepared: Arrays) -> Array:
        scores = self.system.compare(enrolled["models"], prepared["probes"])
        return self.normaliser.apply(scores, enrolled["spread"], prepared["t_scores"].T)
