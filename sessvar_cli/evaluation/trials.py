"""Scored trials, with who took part in each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.rates import CHUNK, Scores


@dataclass(frozen=True, eq=False)
class Trials:
    score: Array  # (N,): NaN where a sample could not be acquired
    model: Array  # (N,): indices into model_person
    probe: Array  # (N,): indices into probe_person
    model_person: Array  # people are numbered from 0, alike in both arrays
    probe_person: Array
    anonymous: bool = False  # only the labels are known, so there are no people to resample or to rank

    @classmethod
    def named(cls, score: Array, model: Array, probe: Array, people: tuple[Sequence[str], Sequence[str]]) -> "Trials":
        """From the name of each model's and each probe's person."""
        numbers = np.unique([*people[0], *people[1]], return_inverse=True)[1].astype(np.int32)
        return cls(score, model, probe, numbers[: len(people[0])], numbers[len(people[0]) :])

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
        return Scores.of(self.score[self.genuine & acquired], self.score[~self.genuine & acquired])

    def require_both_classes(self, group: str) -> None:
        if not (len(self.scores.genuine) and len(self.scores.impostor)):
            raise UserError(f"The {group} group needs both genuine and impostor trials with scores. Add some.")

    def chunks(self) -> Iterator[tuple[slice, Array, Array]]:
        """Slices of the trials, each with its claimed and its true people."""
        for start in range(0, len(self.score), CHUNK):
            part = slice(start, start + CHUNK)
            yield part, self.model_person[self.model[part]], self.probe_person[self.probe[part]]

    def of_probes(self, wanted: Array) -> "Trials":
        """The trials of the probes where `wanted` is true."""
        kept = wanted[self.probe]
        return replace(self, score=self.score[kept], model=self.model[kept], probe=self.probe[kept])

    def cmc(self) -> Array | None:
        """The share of enrolled people's probes that are identified within each rank. Ties count against.

        None unless every probe meets every model.
        """
        if self.anonymous or len(self.score) != len(self.model_person) * len(self.probe_person):
            return None
        best = np.full(len(self.probe_person), -np.inf)
        hits = self.genuine & ~np.isnan(self.score)
        np.maximum.at(best, self.probe[hits], self.score[hits])
        ahead = np.zeros(len(best), np.int64)
        for part, claimed, true in self.chunks():
            probe = self.probe[part]
            ahead += np.bincount(probe[(claimed != true) & (self.score[part] >= best[probe])], minlength=len(best))
        ranks = ahead[best > -np.inf]
        return np.bincount(ranks, minlength=len(self.model_person)).cumsum() / len(ranks)
