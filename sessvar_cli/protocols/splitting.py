"""A fair protocol for a user's own collection."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from sessvar_cli.errors import UserError, some
from sessvar_cli.formats.identifiers import canonical
from sessvar_cli.protocols.containers import fold_name
from sessvar_cli.protocols.lists import MODELS, PROBES, SESSION, T_MODELS, TRAIN, Z_PROBES, Entry, Lists

log = logging.getLogger(__name__)
MIN_GROUP = 2  # people, for there to be impostors
MIN_PEOPLE = 4 * MIN_GROUP  # with two samples: a quarter each for dev and eval, and half to train and to normalise with
MAX_T_MODELS = 200
MAX_Z_PROBES = 500
PROBE_ALLOWANCE = 1.5  # times the upper quartile of the number of probes that a person has


class Person(NamedTuple):
    samples: list[Entry]
    model: Entry
    probes: list[Entry]  # empty for one who can only train


def split(entries: Sequence[Entry], rng: np.random.Generator, folds: int = 1) -> Lists:
    """A quarter of the people each for dev and eval. The rest train and are the cohort.

    With folds, everyone is in one fold's eval, and a third of the others are its dev.
    """
    usable = require_people(entries)
    testable, rest = _people(entries, rng)
    if folds == 1:
        size = min(usable // 4, len(testable) // 2)
        _report(testable[: 2 * size], rest)
        return _lists({"dev": testable[:size], "eval": testable[size : 2 * size]}, testable[2 * size :] + rest)
    if len(testable) < MIN_GROUP * folds:
        raise UserError(
            f"{folds} folds need {MIN_GROUP * folds} people who can both enrol and probe, and there are "
            f"{len(testable)}. Lower --folds."
        )
    _report(testable, rest)
    lists = Lists()
    for index in range(folds):
        start, stop = (len(testable) * edge // folds for edge in (index, index + 1))
        others = testable[stop:] + testable[:start]
        size = max(MIN_GROUP, len(others) // 3)
        groups = {"dev": others[:size], "eval": testable[start:stop]}
        lists.folds[fold_name(index)] = _lists(groups, others[size:] + rest)
    return lists


def dev_and_train(entries: Sequence[Entry], rng: np.random.Generator, most: int) -> Lists:
    """For an eval group that is given: up to a third of the people, and at `most`, are dev. With too few, none are."""
    testable, rest = _people(entries, rng)
    if len(testable) < 2 * MIN_GROUP:
        return _lists({}, testable + rest)
    size = max(MIN_GROUP, min(len(testable) // 3, most))
    _report(testable[:size], rest)
    return _lists({"dev": testable[:size]}, testable[size:] + rest)


def require_people(entries: Iterable[Entry]) -> int:
    """The number of people with several samples, if that is enough."""
    usable = sum(len(samples) > 1 for samples in by_subject(entries).values())
    if usable < MIN_PEOPLE:
        raise UserError(
            f"A protocol needs {MIN_PEOPLE} people with at least two samples each, and there are {usable}. "
            "Give one folder for each person, or a CSV with the columns path and subject_id."
        )
    return usable


def by_subject(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    people = defaultdict(list)
    for entry in sorted(entries, key=_order):
        people[entry.subject].append(entry)
    return people


def training(people: Sequence[Sequence[Entry]]) -> dict[str, list[Entry]]:
    """The lists of train/. The first people supply the cohort, in turns, so that none of them fills it."""
    if not people:
        return {}
    everything = list(chain.from_iterable(people))
    candidates = [[entry for entry in samples if entry.eyes] for samples in people]
    candidates = [samples for samples in candidates if samples] or [list(samples) for samples in people]
    t_models = [samples[0] for samples in candidates[:MAX_T_MODELS]]
    in_turns = filter(None, chain.from_iterable(zip_longest(*(samples[1:] for samples in candidates))))
    z_probes = list(islice(in_turns, MAX_Z_PROBES)) or t_models
    lists = {TRAIN: everything, f"train/{T_MODELS}": t_models, f"train/{Z_PROBES}": z_probes}
    return {name: sorted(entries, key=_order) for name, entries in lists.items()}


def _people(entries: Sequence[Entry], rng: np.random.Generator) -> tuple[list[Person], list[Person]]:
    """Those who can be tested, and the rest, in random order."""
    everyone = list(by_subject(_with_session(entry._replace(template="")) for entry in entries).values())
    people = []
    for index in rng.permutation(len(everyone)):
        samples = [everyone[index][i] for i in rng.permutation(len(everyone[index]))]
        placed = list(filter(_session, samples)) or samples  # an unknown session may be the enrolment's
        model = next((entry for entry in placed if entry.eyes), placed[0])
        people.append(Person(samples, model, [entry for entry in placed if _session(entry) != _session(model)]))
    if sum(bool(person.probes) for person in people) < 2 * MIN_GROUP:  # sessions are as good as unknown
        people = [one._replace(probes=one.probes or [e for e in one.samples if e is not one.model]) for one in people]
    testable = [person for person in people if person.probes]
    if testable:
        limit = math.ceil(PROBE_ALLOWANCE * np.quantile([len(one.probes) for one in testable], 0.75, method="lower"))
        testable = [person._replace(probes=person.probes[:limit]) for person in testable]
    return testable, [person for person in people if not person.probes]


def _report(tested: Sequence[Person], rest: Sequence[Person]) -> None:
    """Say what the tested people's lists leave out, and why."""
    same_session: Counter[str] = Counter()
    surplus: Counter[str] = Counter()
    unplaced = []
    optimistic = False
    for person in tested:
        enrolled_in = _session(person.model)
        shares_session = _session(person.probes[0]) == enrolled_in
        optimistic |= shares_session
        used = {entry.id for entry in (person.model, *person.probes)}
        for entry in person.samples:
            if entry.id in used:
                continue
            if enrolled_in and not shares_session and not _session(entry):
                unplaced.append(entry.id)
            else:
                reason = same_session if _session(entry) == enrolled_in and not shares_session else surplus
                reason[entry.subject] += 1
    if optimistic:
        log.warning(
            "No sessions are known, so a probe may share one with its enrolment, and the rates will be optimistic. "
            "To name them, give each person a sub-folder for each session, or add a 'session' column."
        )
    if unplaced:
        log.warning("Left out, as of an unknown session, which may be their enrolment's: %s.", some(unplaced))
    reasons = {"for sharing a session with their enrolment": same_session, "so that no person dominates": surplus}
    for why, counts in reasons.items():
        if counts:
            each = some([f"{count:,} of {name}" for name, count in counts.most_common()])
            log.info("%s samples do not probe, %s: %s.", f"{counts.total():,}", why, each)
    if rest:
        names = sorted(person.model.subject for person in rest)
        log.info("These people have one %s, and only train: %s.", "sample" if optimistic else "session", some(names))


def _lists(groups: Mapping[str, Sequence[Person]], train: Sequence[Person]) -> Lists:
    lists = Lists(training([person.samples for person in train]))
    for name, people in groups.items():
        lists.add(f"{name}/{MODELS}", *sorted((person.model for person in people), key=_order))
        lists.add(f"{name}/{PROBES}", *sorted((probe for person in people for probe in person.probes), key=_order))
    return lists


def _with_session(entry: Entry) -> Entry:
    """Without a `session` column, the session is the sub-folder of the person's folder."""
    folders = entry.path.split("/")[:-1]
    if SESSION in entry.extra or entry.subject not in folders[:-1]:
        return entry
    return entry._replace(extra={**entry.extra, SESSION: folders[folders.index(entry.subject) + 1]})


def _session(entry: Entry) -> str:
    return canonical(entry.extra.get(SESSION, ""))


def _order(entry: Entry) -> tuple[str, str, str]:
    return entry.subject, entry.path, entry.key
