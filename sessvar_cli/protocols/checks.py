"""Faults in a protocol that would bias its error rates or leave them undefined."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from sessvar_cli.formats.identifiers import near_twins
from sessvar_cli.protocols.protocol import Group, Protocol, Sample, Template
from sessvar_cli.scoring.normalisation import USES_T_MODELS, USES_Z_PROBES

MAX_TRIALS = 500_000_000


def people(protocol: Protocol) -> Iterator[str]:
    """No person may be in two of train, dev and eval, or in the cohort of their own group."""
    sets = {"train": _first_samples(s for samples in protocol.train.values() for s in samples)}
    for name, group in protocol.groups.items():
        own = _first_samples(_samples([*group.models, *group.probes]))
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
    listed = _first_samples(protocol.origins)
    yield from (f"{protocol.origins[listed[person]]}: {question}" for person, question in near_twins(listed))


def trials(protocol: Protocol) -> Iterator[str]:
    if not protocol.train[""]:
        yield "The training list is empty. Add samples to train/for_background_model.csv."
    for name, group in protocol.groups.items():
        genuine, total = count_trials(group)
        if total > MAX_TRIALS:
            yield f"{name} has {total:,} trials, and the limit is {MAX_TRIALS:,}. List fewer in for_matching.csv."
        yield from _self_trials(group)
        if not genuine:
            yield f"{name} has no genuine trials. Probes and models of one person need the same subject_id."
        elif genuine == total:
            yield f"{name} has no impostor trials. It needs at least two people."


def count_trials(group: Group) -> tuple[int, int]:
    """Genuine trials, and all trials."""
    if group.pairs is None:
        enrolled = Counter(model.subject for model in group.models)
        return sum(enrolled[probe.subject] for probe in group.probes), len(group.models) * len(group.probes)
    genuine = sum(group.models[m].subject == group.probes[p].subject for m, p in group.pairs.T.tolist())
    return genuine, group.pairs.shape[1]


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


def leaks(protocol: Protocol, content: Callable[[Sample], object], blank: Callable[[Sample], bool]) -> Iterator[str]:
    """The same content must not both train and test, or be in dev and in eval. Blank frames reveal nothing."""
    sets = {"train": [sample for samples in protocol.train.values() for sample in samples]}
    sets |= {name: _samples([*group.models, *group.probes]) for name, group in protocol.groups.items()}
    seen: dict[object, tuple[str, Sample]] = {}
    for name, samples in sets.items():
        for sample in samples:
            other, first = seen.setdefault(content(sample), (name, sample))
            if other != name and first != sample and not blank(sample):
                yield (
                    f"{protocol.origins[sample]}: {sample.id} in {name} has the same content as {first.id} in {other} "
                    f"({protocol.origins[first]}). Remove one of them."
                )


def _self_trials(group: Group) -> Iterator[str]:
    """A sample must not be scored against a model that it enrolled."""
    enrolled = {sample: index for index, model in enumerate(group.models) for sample in model.samples}
    for index, probe in enumerate(group.probes):
        for sample in probe.samples:
            if sample in enrolled and (
                group.pairs is None or enrolled[sample] in group.pairs[0, group.span(slice(index, index + 1))]
            ):
                yield f"{probe.origin}: {sample.id} probes a model that it enrols. Remove it from one of the lists."


def _samples(templates: Iterable[Template]) -> list[Sample]:
    return [sample for template in templates for sample in template.samples]


def _first_samples(samples: Iterable[Sample]) -> dict[str, Sample]:
    return {sample.subject: sample for sample in reversed(list(samples))}
