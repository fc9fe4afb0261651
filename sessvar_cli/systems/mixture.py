"""The paper's systems: GMM, ISV and JFA with linear or exact scores, and MRH."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.models import mrh
from sessvar_cli.models.factor import FactorModel
from sessvar_cli.models.gmm import GMM
from sessvar_cli.models.statistics import Sessions, Statistics, pool
from sessvar_cli.systems.base import System

STATISTICS = ("counts", "first_order")


def statistics(samples: Arrays) -> Statistics:
    return Statistics(*(samples[name] for name in STATISTICS))


@dataclass(frozen=True, eq=False)
class FactorSystem(System):
    """A model is the offset s - m of eq. 4, 19 or 22. Its product with a probe is the linear score."""

    ubm: GMM
    factors: FactorModel
    passes: int
    fields = STATISTICS

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        client = self.factors.estimate(Sessions(statistics(samples), owner), self.passes).client
        return client.reshape(len(client), -1)

    def prepare(self, samples: Arrays, owner: Array) -> Array:
        """The right-hand factors of eq. 13 and 42: inv(Sigma) (f - N (m + Ux)) / T."""
        stats = self.factors.compensate(statistics(samples).pooled(owner))
        probes = stats.first.reshape(len(stats.first), -1) / self.ubm.variances.astype(np.float32).ravel()
        probes /= np.maximum(stats.counts.sum(1, keepdims=True), 1)
        return probes

    def decompose(self, samples: Arrays) -> tuple[Array, Array]:
        """Section 6, step 1: d and u of each sample on its own, (S, CM) each."""
        stats = statistics(samples)
        client, x = self.factors.estimate(Sessions(stats, np.arange(len(stats.counts))), self.passes)
        session = self.factors.session.offsets(x.mean) if x else np.zeros_like(client)
        return client.reshape(len(client), -1), session.reshape(len(client), -1)

    def exact(self, models: Array, vectors: Sequence[Array], shared_session: bool) -> Array:
        """One probe's log-likelihood ratios per vector: eq. 12 or 40, or eq. 41 with a shared session."""
        probe = np.concatenate(vectors)
        offsets = np.concatenate([np.zeros_like(models[:1]), models]).reshape(-1, *self.ubm.means.shape)
        if self.factors.session.rank:
            counts, first, _ = (a.astype(np.float32)[None] for a in self.ubm.statistics(probe))
            against = offsets[:1] if shared_session else offsets
            repeated = Statistics(counts.repeat(len(against), 0), first.repeat(len(against), 0))
            offsets = offsets + self.factors.session.explain(repeated.minus(against))
        logs = np.array([replace(self.ubm, means=self.ubm.means + d).log_likelihood(probe) for d in offsets])
        return (logs[1:] - logs[0]) / max(1, len(probe))


class HistogramSystem(System):
    fields = ("region_counts",)

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        return mrh.histograms(pool(samples["region_counts"], owner))

    prepare = enroll

    def compare(self, models: Array, probes: Array) -> Array:
        return mrh.similarity(models, probes)
