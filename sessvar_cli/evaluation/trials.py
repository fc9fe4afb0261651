"""Scored trials, with who took part in each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.rates import CHUNK, Scores


class Listing(NamedTuple):
    """What is known of the models, or of the probes: one entry for each, or none at all."""

    ids: Sequence[str] = ()
    people: Sequence[str] = ()
    columns: Mapping[str, Sequence[str]] = {}
    paths: Sequence[str] = ()

    def column(self, name: str) -> Sequence[str]:
        return self.columns.get(name) or [""] * len(self.ids)


@dataclass(frozen=True, eq=False)
class Trials:
    score: Array  # (N,): NaN where a sample could not be acquired
    model: Array  # (N,): indices into model_person
    probe: Array  # (N,): indices into probe_person
    model_person: Array  # people are numbered from 0, alike in both arrays
    probe_person: Array
    anonymous: bool = False  # only the labels are known, so there are no people to resample or to rank
    models: Listing = Listing()  # noqa: RUF009
    probes: Listing = Listing()  # noqa: RUF009

    @classmethod
    def named(cls, score: Array, model: Array, probe: Array, people: tuple[Sequence[str], Sequence[str]]) -> "Trials":
        """From the name of each model's and each probe's person."""
        claimed, true = people
        numbers = np.unique([*claimed, *true], return_inverse=True)[1].astype(np.int32)
        return cls(score, model, probe, numbers[: len(claimed)], numbers[len(claimed) :])

    @classmethod
    def listed(cls, score: Array, model: Array, probe: Array, models: Listing, probes: Listing) -> "Trials":
        named = cls.named(score, model, probe, (models.people, probes.people))
        return replace(named, models=models, probes=probes)

    @classmethod
    def labelled(cls, score: Array, genuine: Array) -> "Trials":
        claimed = np.zeros(len(score), np.uint8)
        return cls(score, claimed, (~genuine).view(np.uint8), np.array([0]), np.array([0, 1]), anonymous=True)

    @property
    def people(self) -> int:
        return int(max(self.model_person.max(), self.probe_person.max())) + 1

    @cached_property
    def genuine(self) -> Array:
        return np.concatenate([claimed == true for _, claimed, true in self.chunks()])

    @cached_property
    def scores(self) -> Scores:
        """The two classes, without the failures to acquire."""
        acquired = ~np.isnan(self.score)
        return Scores.unchecked(self.score[self.genuine & acquired], self.score[~self.genuine & acquired])

    @property
    def failures(self) -> int:
        """The number of trials that have no score."""
        return len(self.score) - len(self.scores.genuine) - len(self.scores.impostor)

    def frr_with_failures(self, threshold: float) -> float:
        """The FRR of ISO/IEC 19795-1, for which a genuine trial without a score is rejected."""
        accepted = len(self.scores.genuine) - self.scores.genuine.searchsorted(threshold)
        return float(1 - accepted / np.count_nonzero(self.genuine))

    def with_failures_as_errors(self) -> "Trials":
        """With a score for each failure that every threshold gets wrong."""
        if not self.failures:
            return self
        beyond = 2 * np.nanmax(np.abs(self.score)) + 1
        return replace(self, score=np.where(np.isnan(self.score), np.where(self.genuine, -beyond, beyond), self.score))

    def require_both_classes(self, group: str) -> None:
        if not (len(self.scores.genuine) and len(self.scores.impostor)):
            raise UserError(f"The {group} group needs both genuine and impostor trials with scores. Add some.")

    def chunks(self) -> Iterator[tuple[slice, Array, Array]]:
        """Slices of the trials, each with its claimed and its true people."""
        for start in range(0, len(self.score), CHUNK):
            part = slice(start, start + CHUNK)
            yield part, self.model_person[self.model[part]], self.probe_person[self.probe[part]]

    def subset(self, kept: Array) -> "Trials":
        """Some trials, by index or mask, with only the people who take part in them and without the listings."""
        models, model = np.unique(self.model[kept], return_inverse=True)
        probes, probe = np.unique(self.probe[kept], return_inverse=True)
        people = self.model_person[models].tolist(), self.probe_person[probes].tolist()
        return replace(Trials.named(self.score[kept], model, probe, people), anonymous=self.anonymous)


class Decisions(NamedTuple):
    """One group's trials, and the threshold at which they are decided."""

    trials: Trials
    threshold: float


def pooled(folds: Sequence[Decisions]) -> Decisions:
    """The listed trials of several folds as one set, each score measured from its own fold's threshold."""
    if len(folds) == 1:
        return folds[0]
    parts = [fold.trials for fold in folds]
    margins = np.concatenate([fold.trials.score.astype(np.float64) - fold.threshold for fold in folds])
    models, model = _joined([one.models for one in parts], [one.model for one in parts])
    probes, probe = _joined([one.probes for one in parts], [one.probe for one in parts])
    return Decisions(Trials.listed(margins, model, probe, models, probes), 0.0)


def _joined(listings: Sequence[Listing], indices: Sequence[Array]) -> tuple[Listing, Array]:
    """The listings end to end, and the indices into the whole."""
    starts = np.cumsum([0, *(len(one.ids) for one in listings[:-1])])
    names = {name for one in listings for name in one.columns}
    whole = Listing(
        ids=[id for one in listings for id in one.ids],
        people=[person for one in listings for person in one.people],
        columns={name: [value for one in listings for value in one.column(name)] for name in names},
    )
    return whole, np.concatenate([own + start for own, start in zip(indices, starts, strict=True)])
