"""Copies of one sample under several names, and the places where they would flatter a result."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sessvar_cli.protocols.parts import Part
from sessvar_cli.protocols.protocol import Group, Protocol, Sample, samples_of


@dataclass(frozen=True)
class Copies:
    originals: dict[Sample, Sample] = field(default_factory=dict)  # of each copy: without those, no two are alike
    overlaps: dict[Sample, list[Hashable]] = field(default_factory=dict)  # the pairs that a part of a recording is in

    def contents(self, sample: Sample) -> list[Hashable]:
        """Two samples are alike if they share any of these. A part may overlap two that do not overlap each other."""
        return [sample, *self.overlaps[sample]] if sample in self.overlaps else [self.originals.get(sample, sample)]


def find(
    samples: Iterable[Sample],
    content: Callable[[Sample], Hashable],
    same: Callable[[Sample, Sample], bool] = lambda *_: True,
) -> Copies:
    """`same` decides about samples of equal content, which may be two faces of one photo."""
    by_content: dict[Hashable, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_content[content(sample)].append(sample)
    copies = Copies()
    for alike in (alike for alike in by_content.values() if len(alike) > 1):
        if any(isinstance(sample.marks, Part) for sample in alike):
            _add_overlaps(copies, alike)
            continue
        distinct: list[Sample] = []
        for sample in alike:
            if original := next((other for other in distinct if same(other, sample)), None):
                copies.originals[sample] = original
            else:
                distinct.append(sample)
    return copies


def _add_overlaps(copies: Copies, samples: Sequence[Sample]) -> None:
    """Of the parts of one recording, in one pass along it."""
    parts = {sample: Part._make(sample.marks or Part()) for sample in samples}
    ongoing: list[Sample] = []
    for sample in sorted(samples, key=parts.__getitem__):
        ongoing = [other for other in ongoing if parts[other].end > parts[sample].start]
        for other in ongoing:
            if parts[other].overlaps(parts[sample]):
                for member in (other, sample):
                    copies.overlaps.setdefault(member, []).append((other, sample))
                if other not in copies.originals:
                    copies.originals.setdefault(sample, other)
        ongoing.append(sample)


def leaks(protocol: Protocol, copies: Copies) -> Iterator[str]:
    """No sample, and no copy of it, may be in two of train, dev and eval, in its own cohort, or probe its own model."""
    sets = {"train": list(protocol.training_samples())}
    for name, group in protocol.groups.items():
        own = samples_of(group.models, group.probes)
        rivals = sets | {f"the cohort of {name}": samples_of(group.t_models, group.z_probes)}
        for other, samples in rivals.items() if copies.originals else ():
            known = {content: sample for sample in samples for content in copies.contents(sample)}
            for sample in own:
                twins = [known.get(content, sample) for content in copies.contents(sample)]
                if twin := next((one for one in twins if one != sample), None):  # itself is reported as its person
                    yield (
                        f"{protocol.origins[sample]}: {sample.id} in {name} has the same content as {twin.id} "
                        f"in {other} ({protocol.origins[twin]}). Remove one of them."
                    )
        yield from _self_trials(group, copies)
        sets[name] = own


def _self_trials(group: Group, copies: Copies) -> Iterator[str]:
    enrolled = defaultdict(list)
    for number, model in enumerate(group.models):
        for sample in model.samples:
            for content in copies.contents(sample):
                enrolled[content].append((number, sample))
    for index, probe in enumerate(group.probes):
        for sample in probe.samples:
            twins = [twin for content in copies.contents(sample) for twin in enrolled.get(content, ())]
            for model_number, twin in twins:
                if group.pairs is None or model_number in group.pairs[0, group.span(slice(index, index + 1))]:
                    fault = "it enrols" if twin == sample else f"{twin.id} enrols, and has the same content"
                    yield f"{probe.origin}: {sample.id} probes a model that {fault}. Remove it from one of the lists."
