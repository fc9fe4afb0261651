"""Enrolment and scoring with GMM, ISV and JFA. Arrays in, arrays out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sessvar_cli.arrays import Array, Arrays, BadArgument, checked
from sessvar_cli.models.factor import FactorModel
from sessvar_cli.models.gmm import GMM
from sessvar_cli.models.statistics import Sessions, Statistics

STATISTICS = ("counts", "first_order")


def statistics(samples: Arrays) -> Statistics:
    return Statistics(*(samples[name] for name in STATISTICS))


@dataclass(frozen=True, eq=False)
class FactorSystem:
    """A model is the offset s - m of eq. 4, 19 or 22. Its product with a probe is the linear score.

    Args:
        ubm: The mixture that the statistics were taken against.
        factors: U, V and D; `FactorModel.relevance_map` gives the GMM baseline's.
        passes: Gauss-Seidel passes in enrolment.
    """

    ubm: GMM
    factors: FactorModel
    passes: int

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        """Make a model of each person.

        Args:
            samples: `counts` (S, C) and `first_order` (S, C, M), as `GMM.statistics` gives them.
            owner: The person of each sample (S,), numbered from 0 without a gap, in any order.

        Returns:
            Row p is the model of person p, (P, CM).
        """
        client = self.factors.estimate(Sessions.sorted(self._checked(samples), owner), self.passes).client
        return client.reshape(len(client), -1)

    def prepare(self, samples: Arrays, owner: Array) -> Array:
        """Make probes, each from the summed statistics of its samples. The arguments are as for `enroll`.

        Returns:
            The right-hand factors of eq. 13 and 42, inv(Sigma) (f - N (m + Ux)) / T, (P, CM).
        """
        stats = self.factors.compensate(self._checked(samples).summed(owner))
        probes = stats.first.reshape(len(stats.first), -1) / self.ubm.variances.astype(np.float32).ravel()
        probes /= np.maximum(stats.counts.sum(1, keepdims=True), 1)
        return probes

    def compare(self, models: Array, probes: Array) -> Array:
        """The linear score of every row of `enroll` for every row of `prepare`, (models, probes)."""
        if np.shape(models)[1:] != (self.ubm.means.size,) or np.shape(probes)[1:] != (self.ubm.means.size,):
            raise BadArgument(f"expected rows of {self.ubm.means.size}, not {np.shape(models)} and {np.shape(probes)}")
        return (models @ probes.T).astype(np.float32, copy=False)

    def decompose(self, samples: Arrays) -> tuple[Array, Array]:
        """Section 6, step 1: d and u of each sample on its own, (S, CM) each."""
        stats = self._checked(samples)
        client, x = self.factors.estimate(Sessions(stats, np.arange(len(stats.counts))), self.passes)
        session = self.factors.session.offsets(x.mean) if x else np.zeros_like(client)
        return client.reshape(len(client), -1), session.reshape(len(client), -1)

    def exact(self, models: Array, vectors: Sequence[Array], shared_session: bool) -> Array:
        """One probe's log-likelihood ratios per vector: eq. 12 or 40, or eq. 41 with a shared session.

        Args:
            models: Rows of `enroll`.
            vectors: The feature vectors (T, M) of each of the probe's samples.
            shared_session: Estimate x once, against the UBM, and not against each model.
        """
        probe = np.concatenate(vectors)
        offsets = np.concatenate([np.zeros_like(models[:1]), models]).reshape(-1, *self.ubm.means.shape)
        if self.factors.session.rank:
            counts, first, _ = (part[None] for part in self.ubm.statistics(probe))
            against = offsets[:1] if shared_session else offsets
            repeated = Statistics(counts.repeat(len(against), 0), first.repeat(len(against), 0))
            offsets = offsets + self.factors.session.explain(repeated.minus(against))
        logs = np.array([replace(self.ubm, means=self.ubm.means + d).log_likelihood(probe) for d in offsets])
        return (logs[1:] - logs[0]) / max(1, len(probe))

    def _checked(self, samples: Arrays) -> Statistics:
        if not set(STATISTICS) <= set(samples):
            raise BadArgument(f"samples must hold {' and '.join(STATISTICS)}")
        stats = statistics(samples)
        checked(stats.counts, "counts", "S", len(self.factors.D))
        checked(stats.first, "first_order", "S", *self.factors.D.shape)
        return stats
