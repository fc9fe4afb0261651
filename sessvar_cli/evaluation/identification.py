"""Searching for each probe among all the models: the closed-set CMC, and open-set DIR against FPIR."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.evaluation.rates import Scores
from sessvar_cli.evaluation.trials import Trials


@dataclass(frozen=True, eq=False)
class Searches:
    """Ties count against, and an enrolled person's probe that has no score is never identified."""

    cmc: Array  # the share of enrolled people's probes that are identified within each rank
    # As genuine, the score of each such probe where it is at rank 1, else -inf.
    # As impostor, the best score of each stranger's probe: one whose person is not enrolled.
    tops: Scores

    @classmethod
    def of(cls, trials: Trials) -> "Searches | None":
        """None unless every probe meets every model."""
        models, probes = len(trials.model_person), len(trials.probe_person)
        if trials.anonymous or len(trials.score) != models * probes:
            return None
        own, rival = np.full((2, probes), -np.inf)
        hits = trials.genuine & ~np.isnan(trials.score)
        np.maximum.at(own, trials.probe[hits], trials.score[hits].astype(np.float64))
        enrolled = np.isin(trials.probe_person, trials.model_person)
        ahead = np.zeros(probes, np.int64)
        for part, claimed, true in trials.chunks():
            probe, score = trials.probe[part], trials.score[part]
            beats = (claimed != true) & (score >= own[probe])
            ahead += np.bincount(probe[beats], minlength=probes)
            np.maximum.at(rival, probe[beats], score[beats].astype(np.float64))
        cmc = np.bincount(ahead[own > -np.inf], minlength=models).cumsum() / np.count_nonzero(enrolled)
        at_rank_1 = np.where(ahead == 0, own, -np.inf)
        return cls(cmc, Scores.unchecked(at_rank_1[enrolled], rival[~enrolled & (rival > -np.inf)]))

    @property
    def strangers(self) -> int:
        return len(self.tops.impostor)

    def dir(self, threshold: Array | float) -> Array:
        """The detection and identification rate: enrolled people's probes that are at rank 1 and accepted."""
        return 1 - self.tops.frr(threshold)

    def fpir(self, threshold: Array | float) -> Array:
        """The false positive identification rate: strangers' probes that any model accepts."""
        return self.tops.far(threshold)

    def dir_at(self, fpir: float) -> float | None:
        """The best DIR with at most this FPIR; None when there are too few strangers' probes to resolve it."""
        missed = self.tops.frr_at(fpir)
        return None if missed is None else 1 - missed
