"""Copies of one sample under several names, and the places where they would flatter a result."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from sessvar_cli.protocols.protocol import Group, Protocol, Sample, samples_of

Originals = Mapping[Sample, Sample]  # from each copy to the first sample like it


def find(
    samples: Iterable[Sample],
    content: Callable[[Sample], Hashable],
    same: Callable[[Sample, Sample], bool] = lambda *_: True,
) -> dict[Sample, Sample]:
    """Each copy's original. `same` decides about samples of equal content, which may be two faces of one photo."""
    distinct: dict[Hashable, list[Sample]] = defaultdict(list)
    originals = {}
    for sample in samples:
        earlier = distinct[content(sample)]
        if original := next((other for other in earlier if same(other, sample)), None):
            originals[sample] = original
        else:
            earlier.append(sample)
    return originals


def leaks(protocol: Protocol, originals: Originals) -> Iterator[str]:
    """No sample, and no copy of it, may be in two of train, dev and eval, in its own cohort, or probe its own model."""
    sets = {"train": list(protocol.training_samples())}
    for name, group in protocol.groups.items():
        own = samples_of(group.models, group.probes)
        rivals = sets | {f"the cohort of {name}": samples_of(group.t_models, group.z_probes)}
        for other, samples in rivals.items():
            known = {originals.get(sample, sample): sample for sample in samples}
            for sample in own:
                twin = known.get(originals.get(sample, sample), sample)
                if twin != sample:  # the very same sample is reported as its person
                    yield (
                        f"{protocol.origins[sample]}: {sample.id} in {name} has the same content as {twin.id} "
                        f"in {other} ({protocol.origins[twin]}). Remove one of them."
                    )
        yield from _self_trials(group, originals)
        sets[name] = own


def _self_trials(group: Group, originals: Originals) -> Iterator[str]:
    enrolled = defaultdict(list)
    for number, model in enumerate(group.models):
        for sample in model.samples:
            enrolled[originals.get(sample, sample)].append((number, sample))
    for index, probe in enumerate(group.probes):
        for sample in probe.samples:
            for model_number, twin in enrolled.get(originals.get(sample, sample), ()):
                if group.pairs is None or model_number in group.pairs[0, group.span(slice(index, index + 1))]:
                    fault = "it enrols" if twin == sample else f"{twin.id} enrols, and has the same content"
                    yield f"{probe.origin}: {sample.id} probes a model that {fault}. Remove it from one of the lists."
