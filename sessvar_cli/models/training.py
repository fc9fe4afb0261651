"""EM schedules for ISV, JFA and total variability (section 3.4).

Each trainer continues from `history`, appends the gain in log-likelihood per vector that its latent
variables gave, and yields the new model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic

import numpy as np

from sessvar_cli.arrays import Array, BadArgument, checked
from sessvar_cli.models.corpus import Corpus, Result
from sessvar_cli.models.factor import FactorModel
from sessvar_cli.models.statistics import Sessions, Statistics
from sessvar_cli.models.subspace import Accumulator, Subspace


def initial(variances: Array, relevance: float, n_x: int, n_y: int, rng: np.random.Generator) -> FactorModel:
    """A model for `train_isv` or `train_jfa` to start from: U and V from N(0, 1), and D of eq. 6.

    Args:
        variances: The UBM's (C, M).
        relevance: The relevance factor.
        n_x: The rank of the session subspace U.
        n_y: The rank of the identity subspace V; 0 for ISV.
        rng: Draws U and V.
    """
    variances = checked(variances, "variances", "C", "M")
    if not (relevance > 0 and variances.min() > 0 and n_x > 0 and n_y >= 0):
        raise BadArgument("the variances, the relevance and n_x must be positive, and n_y not negative")
    U, V = (Subspace.random(variances, rank, rng).basis for rank in (n_x, n_y))
    return replace(FactorModel.relevance_map(variances, relevance), U=U, V=V)


def train_isv(
    model: FactorModel, corpus: Corpus[Sessions], history: list[float], iterations: int, passes: int = 1
) -> Iterator[FactorModel]:
    """Train U by eq. 33, and yield the model after each iteration.

    Args:
        model: From `initial`, or the last one that an interrupted training yielded.
        corpus: Batches that each hold all the sessions of some people.
        history: Gets each iteration's objective. Its length is where to resume.
        iterations: Of EM.
        passes: Of Gauss-Seidel, in each iteration.
    """
    while len(history) < iterations:
        U = _iterate(model.session, partial(_beside_z, model, passes), corpus, history)
        yield (model := replace(model, U=U))


def train_jfa(
    model: FactorModel,
    corpus: Corpus[Sessions],
    history: list[float],
    iterations: int,
    passes: int = 1,
    learn_d: bool = True,
) -> Iterator[FactorModel]:
    """V with x = z = 0; then U with y frozen and z = 0; then D with x frozen too.

    The arguments are those of `train_isv`, with `iterations` for each of the three. Without `learn_d`, U is
    trained beside z as ISV's is, and D keeps its relevance value.
    """
    while len(history) < iterations:
        V = _iterate(model.identity, partial(_of_people, model.identity), corpus, history)
        yield (model := replace(model, V=V))
    identity = model.identity
    while len(history) < 2 * iterations:
        isv = replace(model, V=model.V[..., :0])
        accumulate = partial(_of_samples, isv.session) if learn_d else partial(_beside_z, isv, passes)
        U = _iterate(isv.session, _GivenY(identity, accumulate), corpus, history)
        yield (model := replace(model, U=U))
    if learn_d and len(history) < 3 * iterations:
        without_x = partial(_without_x, model.session)
        residuals = list(corpus.each(_GivenY(identity, without_x)))
        while len(history) < 3 * iterations:
            yield (model := _update_d(model, residuals, history))


def train_total_variability(
    subspace: Subspace, corpus: Corpus[Sessions], history: list[float], iterations: int
) -> Iterator[Subspace]:
    """Eq. 33 with every sample its own person, and a minimum-divergence step."""
    while len(history) < iterations:
        total = corpus.total(partial(_of_samples, subspace))
        history.append(total.gain / total.vectors)
        yield (subspace := subspace.update(total, corpus.map).whitened(total))


def _iterate(
    subspace: Subspace, accumulate: Callable[[Sessions], Accumulator], corpus: Corpus[Sessions], history: list[float]
) -> Array:
    total = corpus.total(accumulate)
    history.append(total.gain / total.vectors)
    return subspace.update(total, corpus.map).basis


def _of_people(subspace: Subspace, sessions: Sessions) -> Accumulator:
    """Eq. 32 with x = z = 0."""
    return subspace.accumulate(sessions.people)


def _of_samples(subspace: Subspace, sessions: Sessions) -> Accumulator:
    """Eq. 33 with z = 0."""
    return subspace.accumulate(sessions.stats)


def _beside_z(model: FactorModel, passes: int, sessions: Sessions) -> Accumulator:
    """Eq. 33, with the residual that subtracts the new Dz."""
    client, x = model.estimate(sessions, passes)
    return model.session.accumulate(sessions.stats.minus(client, sessions.owner), x)


@dataclass(frozen=True)
class _GivenY(Generic[Result]):
    """Applies `then` to the sessions with Vy removed. V no longer changes, so y is frozen."""

    identity: Subspace
    then: Callable[[Sessions], Result]

    def __call__(self, sessions: Sessions) -> Result:
        vy = self.identity.explain(sessions.people)
        return self.then(Sessions(sessions.stats.minus(vy, sessions.owner), sessions.owner))


def _without_x(session: Subspace, sessions: Sessions) -> Statistics:
    return session.removed(sessions, session.posterior(sessions.stats).mean)


def _update_d(model: FactorModel, residuals: list[Statistics], history: list[float]) -> FactorModel:
    """The diagonal of eq. 34, with E[z] of eq. 31 and E[z z'] of eq. 38."""
    left, right, vectors, gain = np.zeros_like(model.D), np.zeros_like(model.D), 0.0, 0.0
    scaled = (model.D / model.variances).astype(np.float32)
    prior = (model.D * scaled).astype(np.float32)
    for people in residuals:
        counts = people.counts[..., None]
        variance = 1 / (1 + counts * prior)
        z = variance * scaled * people.first
        left += (counts * (variance + z * z)).sum(0)
        right += (people.first * z).sum(0)
        gain += (scaled * people.first * z + np.log(variance)).sum(dtype=np.float64) / 2
        vectors += counts.sum(dtype=np.float64)
    history.append(float(gain / vectors))
    return replace(model, D=np.divide(right, left, out=model.D.copy(), where=left > 0))
