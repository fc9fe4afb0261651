"""Faults in a protocol that would bias its error rates or leave them undefined."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from sessvar_cli.formats.identifiers import near_twins
from sessvar_cli.protocols.protocol import Group, Protocol, Sample, samples_of
from sessvar_cli.scoring.normalisation import USES_T_MODELS, USES_Z_PROBES

MAX_TRIALS = 500_000_000


def people(protocol: Protocol) -> Iterator[str]:
    """No person may be in two of train, dev and eval, or in the cohort of their own group."""
    sets = {"train": _first_samples(protocol.training_samples())}
    for name, group in protocol.groups.items():
        own = _first_samples(samples_of(group.models, group.probes))
        for other, members in sets.items():
            for person in sorted(own.keys() & members.keys()):
                yield (
                    f"{protocol.origins[own[person]]}: the person '{person}' is in {name} and in {other} "
                    f"({protocol.origins[members[person]]}). Keep each person in one of them."
                )
        cohort = {template.subject: template for template in (*group.z_probes, *group.t_models)}
        for person in sorted(own.keys() & cohort.keys()):
            yield (
                f"{cohort[person].origin}: the cohort of {name} holds its own person '{person}'. "
                "Remove them from for_znorm and for_tnorm."
            )
        sets[name] = own


def twins(protocol: Protocol) -> Iterator[str]:
    """No two ids may look like one person's."""
    background = list(protocol.training_samples())
    sides = []
    for group in protocol.groups.values():
        background += samples_of(group.t_models, group.z_probes)
        sides += [samples_of(group.models), samples_of(group.probes)]
    columns = [[sample.subject for sample in samples] for samples in (background, *sides)]
    folders = {sample.subject for sample in protocol.origins if sample.subject in sample.file.split("/")}
    listed = _first_samples(protocol.origins)
    for person, question in near_twins(*columns, literal=folders):
        yield f"{protocol.origins[listed[person]]}: {question}"


def trials(protocol: Protocol) -> Iterator[str]:
    for name, group in protocol.groups.items():
        genuine, total = count_trials(group)
        if total > MAX_TRIALS:
            yield f"{name} has {total:,} trials, and the limit is {MAX_TRIALS:,}. List fewer in for_matching.csv."
        if not genuine:
            yield f"{name} has no genuine trials. Probes and models of one person need the same subject_id."
        elif genuine == total:
            yield f"{name} has no impostor trials. It needs at least two people."


def usable_trials(protocol: Protocol, failed: Collection[str]) -> Iterator[str]:
    """Both kinds of trial must be left when the samples with these ids cannot be acquired."""
    for name, group in protocol.groups.items() if failed else ():
        models, probes = (
            np.array([any(sample.id not in failed for sample in one.samples) for one in role], bool)
            for role in (group.models, group.probes)
        )
        if models.all() and probes.all():
            continue
        if group.pairs is None:
            left = replace(group, models=[*compress(group.models, models)], probes=[*compress(group.probes, probes)])
        else:
            left = replace(group, pairs=group.pairs[:, models[group.pairs[0]] & probes[group.pairs[1]]])
        genuine, total = count_trials(left)
        if not 0 < genuine < total:
            kind = "impostor" if genuine else "genuine"
            yield (
                f"{name} has no {kind} trial that can be scored: {np.sum(~models):,} of its {len(models):,} models and "
                f"{np.sum(~probes):,} of its {len(probes):,} probes lack eye positions or cannot be read. "
                "Add the positions, or repair the files."
            )


def count_trials(group: Group) -> tuple[int, int]:
    """Genuine trials, and all trials."""
    if group.pairs is None:
        enrolled = Counter(model.subject for model in group.models)
        return sum(enrolled[probe.subject] for probe in group.probes), len(group.models) * len(group.probes)
    claimed, true = (np.array([one.subject for one in role], object) for role in (group.models, group.probes))
    return int(np.count_nonzero(claimed[group.pairs[0]] == true[group.pairs[1]])), group.pairs.shape[1]


def cohorts(name: str, group: Group, norm: str) -> Iterator[str]:
    """A deviation takes two scores."""
    cure = "list more, or set cohort.from_other_group=true or norm=none."
    for used, templates, list_name in (
        (USES_Z_PROBES, group.z_probes, "for_znorm"),
        (USES_T_MODELS, group.t_models, "for_tnorm"),
    ):
        if norm in used and len(templates) < 2:
            places = f"{name}/{list_name}.csv or train/{list_name}.csv"
            yield f"norm={norm} needs at least 2 templates in {places}, and there are {len(templates)}: {cure}"
    z_probes = Counter(probe.subject for probe in group.z_probes)
    if (
        norm == "zt"
        and len(group.z_probes) > 1
        and any(len(group.z_probes) - z_probes[m.subject] < 2 for m in group.t_models)
    ):
        yield f"norm=zt needs 2 Z-probes of other people for each T-model of {name}: {cure}"


def _first_samples(samples: Iterable[Sample]) -> dict[str, Sample]:
    return {sample.subject: sample for sample in reversed(list(samples))}
