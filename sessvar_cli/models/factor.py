"""The model m + Vy + Ux + Dz (eq. 21). ISV has no V (eq. 18), and relevance MAP no U either (eq. 4)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, ArrayModel
from sessvar_cli.models.statistics import Sessions, Statistics
from sessvar_cli.models.subspace import Posterior, Subspace


class Estimate(NamedTuple):
    client: Array  # (P, C, M): Vy + Dz, eq. 20
    x: Posterior | None


@dataclass(frozen=True, eq=False)
class FactorModel(ArrayModel):
    variances: Array  # (C, M): the UBM's
    D: Array  # (C, M): the diagonal
    U: Array  # (C, M, n_x) float32
    V: Array  # (C, M, n_y) float32

    @classmethod
    def relevance_map(cls, variances: Array, relevance: float) -> "FactorModel":
        """Eq. 6, and no subspaces."""
        empty = np.empty((*variances.shape, 0), np.float32)
        return cls(variances, np.sqrt(variances / relevance), empty, empty)

    @cached_property
    def session(self) -> Subspace:
        return Subspace(self.U, self.variances)

    @cached_property
    def identity(self) -> Subspace:
        return Subspace(self.V, self.variances)

    def residual_offset(self, people: Statistics) -> Array:
        """Dz of eq. 31, (P, C, M). With D of eq. 6 this is eq. 7: f / (relevance + N)."""
        prior = (self.D**2 / self.variances).astype(np.float32)
        return people.first * (prior / (1 + prior * people.counts[..., None]))

    def estimate(self, sessions: Sessions, passes: int = 1) -> Estimate:
        """Algorithm 1: Gauss-Seidel passes over y, x and z, which converge to eq. 27."""
        stats, owner, people = sessions.stats, sessions.owner, sessions.people
        client = residual = x = None
        for _ in range(passes):
            if self.identity.rank:
                identity = self.identity.explain(people if residual is None else people.minus(residual))
                client = identity if residual is None else identity + residual
            if self.session.rank:
                x = self.session.posterior(stats if client is None else stats.minus(client, owner))
                people = self.session.removed(sessions, x.mean)
            residual = self.residual_offset(people.minus(identity) if self.identity.rank else people)
            client = identity + residual if self.identity.rank else residual
        if client is None:
            raise ValueError("at least one Gauss-Seidel pass is needed")
        return Estimate(client, x)

    def compensate(self, stats: Statistics) -> Statistics:
        """f - N (m + Ux), with x estimated against the UBM as in eq. 41."""
        return stats.minus(self.session.explain(stats)) if self.session.rank else stats
