"""A protocol around a trial list: which samples its ids mean, whose they are, and who is left to train."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from sessvar_cli.errors import Problems, UserError, some
from sessvar_cli.protocols import splitting
from sessvar_cli.protocols.containers import fold_name
from sessvar_cli.protocols.lists import MODELS, PROBES, Entry, Lists, Pair
from sessvar_cli.protocols.locating import fold, without_suffix
from sessvar_cli.protocols.pairs import Trial, read_folds

log = logging.getLogger(__name__)
DEV_PEOPLE = 40  # are enough beside a list of fewer; beside a longer one, dev has as many as the list


class TrialProtocol:
    """A trial list, joined to a collection. `listed` holds the samples that it names, and `others` other people's.

    With `people_known`, the samples' subjects are given. Otherwise they are whichever level of folders agrees with
    the labels or, if none does, follow from the labels alone.
    """

    def __init__(self, path: Path, entries: Sequence[Entry], people_known: bool) -> None:
        self.path = path
        self.folds = read_folds(path)
        if len(self.folds) == 2:
            raise UserError(f"{path} has two folds, which leaves none to train on beside dev and eval. Make three.")
        self._samples = self._find_samples(entries)
        people = self._people(entries, people_known)
        named = set(chain.from_iterable(self._samples.values()))
        tested = {people[sample] for sample in named}
        entries = [entry._replace(subject=people.get(entry.id, ""), template="") for entry in entries]
        self.listed = [entry for entry in entries if entry.id in named]
        self.others = [entry for entry in entries if entry.subject and entry.subject not in tested]
        if len(self.folds) > 1:
            self.others = []
        used = named | {entry.id for entry in self.others}
        self.unused = [entry.id for entry in entries if entry.id not in used]

    def leave_out_copies(self, originals: Mapping[str, str]) -> None:
        """Drop the trials that compare a sample with itself, and those of a sample that an earlier fold has."""
        first_fold: dict[str, int] = {}
        dropped = []
        for number, trials in enumerate(self.folds):
            contents = {name: {originals.get(one, one) for one in self._samples[name]} for name in _ids(trials)}
            earlier = {
                name
                for name, own in contents.items()
                if any(first_fold.setdefault(one, number) != number for one in own)
            }
            self.folds[number] = []
            for trial in trials:
                if trial.model in earlier or trial.probe in earlier or contents[trial.model] & contents[trial.probe]:
                    dropped.append(f"{trial.model} against {trial.probe}")
                else:
                    self.folds[number].append(trial)
        if dropped:
            log.warning("Trials left out, for comparing copies or using one from another fold: %s.", some(dropped))

    def lists(self, entries: Sequence[Entry], rng: np.random.Generator) -> Lists:
        """From `listed` and `others` as they are by now: with their eyes, and without the others that are unfit."""
        by_id = {entry.id: entry for entry in entries}
        if len(self.folds) > 1:
            return self._crossed(by_id)
        tested = {entry.subject for entry in self.listed}
        others = [entry for entry in entries if entry.subject not in tested]
        lists = splitting.dev_and_train(others, rng, most=max(DEV_PEOPLE, len(tested)))
        self.add_to(lists, by_id)
        return lists

    def add_to(self, lists: Lists, by_id: Mapping[str, Entry]) -> None:
        """As the eval group of a protocol or, where it has no dev, as that."""
        has_dev = f"dev/{MODELS}" in lists.entries
        if not has_dev:
            log.warning("Too few people are outside %s to set a threshold, so it is dev, and gets no HTER.", self.path)
        self._add_group(lists, "eval" if has_dev else "dev", list(self._trials()), by_id)

    def _crossed(self, by_id: Mapping[str, Entry]) -> Lists:
        """Each half of the folds trains on the other, so there are two trainings. Dev is the rest of a fold's half."""
        count = len(self.folds)
        halves = range(count // 2), range(count // 2, count)
        lists = Lists()
        for index in range(count):
            peers = [index, (index + 1) % 3] if count == 3 else halves[index in halves[1]]
            train = [trial for other in range(count) if other not in peers for trial in self.folds[other]]
            dev = [trial for other in peers if other != index for trial in self.folds[other]]
            one = Lists(self._training(train, by_id))
            self._add_group(one, "dev", dev, by_id)
            self._add_group(one, "eval", self.folds[index], by_id)
            lists.folds[fold_name(index)] = one
        return lists

    def _training(self, trials: Sequence[Trial], by_id: Mapping[str, Entry]) -> dict[str, list[Entry]]:
        """People with one sample stay out: they show no session, and their identity would be taken for one."""
        samples = {sample for name in _ids(trials) for sample in self._samples[name]}
        people = splitting.by_subject(by_id[sample] for sample in samples)
        shuffled = sorted(people, key=lambda person: zlib.crc32(person.encode()))
        return splitting.training([people[person] for person in shuffled if len(people[person]) > 1])

    def _add_group(self, lists: Lists, group: str, trials: Sequence[Trial], by_id: Mapping[str, Entry]) -> None:
        sides = {MODELS: {trial.model for trial in trials}, PROBES: {trial.probe for trial in trials}}
        for role, names in sides.items():
            rows = [by_id[sample]._replace(template=name) for name in sorted(names) for sample in self._samples[name]]
            lists.add(f"{group}/{role}", *rows)
        origin = str(self.path)
        lists.pairs[group] = [Pair(trial.model, trial.probe, origin) for trial in trials]

    def _trials(self) -> Iterator[Trial]:
        return chain.from_iterable(self.folds)

    def _find_samples(self, entries: Sequence[Entry]) -> dict[str, list[str]]:
        """The samples of each id. A model that names a person is enrolled on those of theirs that do not probe."""
        found = _by_spelling(_ids(self._trials()), entries)
        if vague := [f"{self.path}: {name} could be {some(ids)}." for name, ids in found.items() if len(ids) > 1]:
            raise Problems(vague, "Give more of their paths.")
        probing = {sample for trial in self._trials() for sample in found[trial.probe]}
        people = splitting.by_subject(entry for entry in entries if entry.id not in probing)
        for model in {trial.model for trial in self._trials()}:
            found[model] = found[model] or [entry.id for entry in people.get(model, ())]
        if missing := [name for name, samples in found.items() if not samples]:
            lost = sum(not (found[trial.model] and found[trial.probe]) for trial in self._trials())
            raise UserError(
                f"The data lacks the samples of {lost:,} of the {sum(map(len, self.folds)):,} trials in {self.path}: "
                f"{some(missing)}. Complete the copy. A model that names a person needs a sample that is no probe."
            )
        return found

    def _people(self, entries: Sequence[Entry], people_known: bool) -> dict[str, str]:
        """The person of each sample that has one."""
        candidates = [{entry.id: entry.subject for entry in entries}]
        if not people_known:
            depth = max(entry.path.count("/") for entry in entries)
            candidates += [{e.id: _folder_above(e.path, level) for e in entries} for level in range(depth, 0, -1)]
        people = min(candidates, key=lambda candidate: len(self._contradicted(candidate)))
        wrong = self._contradicted(people)
        if not people_known and (self._mostly(wrong, genuine=True) or self._mostly(wrong, genuine=False)):
            log.info("No folders agree with the labels of %s, so the labels say who is who.", self.path)
            people = self._people_by_label()
            wrong = self._contradicted(people)
        if wrong:
            raise Problems(
                f"{self.path}: the label of {trial.model} against {trial.probe} contradicts who they are: "
                f"'{self._person(trial.model, people)}' and '{self._person(trial.probe, people)}'. Correct either."
                for trial in wrong
            )
        return people

    def _person(self, name: str, people: Mapping[str, str]) -> str:
        return people[self._samples[name][0]]

    def _contradicted(self, people: Mapping[str, str]) -> list[Trial]:
        person = {name: self._person(name, people) for name in self._samples}
        return [
            trial
            for trial in self._trials()
            if not (person[trial.model] and person[trial.probe])
            or trial.genuine != (person[trial.model] == person[trial.probe])
        ]

    def _mostly(self, trials: Sequence[Trial], genuine: bool) -> bool:
        """Whether these are most of the list's trials of one class."""
        return 2 * sum(one.genuine == genuine for one in trials) > sum(one.genuine == genuine for one in self._trials())

    def _people_by_label(self) -> dict[str, str]:
        """Samples that genuine trials connect are one person, named after the first of them."""
        links = defaultdict(set)
        for trial in self._trials():
            if trial.genuine:
                for sample in self._samples[trial.model]:
                    links[sample].update(self._samples[trial.probe])
                    links[self._samples[trial.probe][0]].add(sample)
        people: dict[str, str] = {}
        for first in sorted(chain.from_iterable(self._samples.values())):
            waiting = [first]
            while waiting:
                if (sample := waiting.pop()) not in people:
                    people[sample] = first
                    waiting += links[sample]
        return people


def _ids(trials: Iterable[Trial]) -> list[str]:
    return list(dict.fromkeys(name for trial in trials for name in (trial.model, trial.probe)))


def _by_spelling(names: Sequence[str], entries: Sequence[Entry]) -> dict[str, list[str]]:
    """The samples that each id may mean: by key, by path, or by the end of a path, with slashes or Kaldi's dashes."""
    wanted = {_plain(name) for name in names}
    loose = defaultdict(list)
    for entry in entries:
        parts = _plain(entry.path).split("/")
        endings = {separator.join(parts[start:]) for start in range(len(parts)) for separator in "/-"}
        for spelling in endings & wanted:
            loose[spelling].append(entry.id)
    exact = {entry.id for entry in entries}
    return {name: [name] if name in exact else loose[_plain(name)] for name in names}


def _plain(name: str) -> str:
    return fold(without_suffix(name.replace("\\", "/").removeprefix("./")))


def _folder_above(path: str, level: int) -> str:
    parts = path.split("/")
    return parts[-1 - level] if level < len(parts) else ""
