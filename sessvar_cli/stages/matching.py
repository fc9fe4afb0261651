"""The stages `enroll` and `score`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.protocols.protocol import Group, Protocol, Template
from sessvar_cli.stages.frontends import FrontEnd
from sessvar_cli.stages.pools import BATCH_SAMPLES, PerSample, Selection, batches, holding
from sessvar_cli.systems import factory
from sessvar_cli.systems.base import System
from sessvar_cli.systems.mixture import FactorSystem
from sessvar_cli.workspace import digests, files, memo
from sessvar_cli.workspace.artifact import Artifact, Task
from sessvar_cli.workspace.files import Stored

EXACT_SAMPLES = 16  # probes in a file of exact scores, each of which costs a pass over the probe


@dataclass(frozen=True, eq=False)
class Blueprint:
    """A system, as the artifacts that it is made of."""

    recipe: factory.Recipe
    config: Config
    front: FrontEnd
    protocol: Protocol
    params: Mapping[str, Any]  # the keys behind the recipe
    features: Sequence[PerSample]
    samples: Sequence[PerSample]  # statistics or embeddings
    trained: Mapping[str, Artifact]

    def loader(self, scope: str) -> Callable[[], System]:
        stored = {name: artifact.stored() for name, artifact in self.trained.items()}
        return partial(memo.remember, scope, "system", partial(_system, self.recipe, stored))


class Batch(NamedTuple):
    """The templates in one file."""

    group: str
    role: str
    rows: slice
    templates: Sequence[Template]

    @property
    def members(self) -> list[Sequence[Any]]:
        return [template.samples for template in self.templates]


class ByTemplate(Artifact):
    """One file for each batch of the templates that have certain roles."""

    def __init__(
        self,
        system: Blueprint,
        roles: Sequence[str],
        limit: int,
        params: Mapping[str, Any],
        inputs: Sequence[Artifact],
        sources: Sequence[PerSample],
        more: object = None,
    ) -> None:
        self.system, self.batches = system, list(_batches(system.protocol, roles, limit))
        self.parts = [f"{batch.group}-{batch.role}-{batch.rows.start:07}" for batch in self.batches]
        templates = [template for batch in self.batches for template in batch.templates]
        listed = digests.of_value([self.parts, [(*one[:2], [s.name for s in one.samples]) for one in templates], more])
        inputs = [*inputs, *system.trained.values(), *holding(sources, (s for one in templates for s in one.samples))]
        super().__init__(system.config.work, system.recipe.kind, params, inputs, {f"list of {roles[0]}": listed})

    def files(self, group: str, role: str) -> list[tuple[slice, Stored]]:
        return [(batch.rows, self.stored(i)) for i, batch in enumerate(self.batches) if batch[:2] == (group, role)]


class Enroll(ByTemplate):
    stage = "enroll"

    def __init__(self, system: Blueprint) -> None:
        super().__init__(system, ("models", "t_models"), BATCH_SAMPLES, system.params, (), system.samples)

    def task(self, index: int) -> Task:
        batch = self.batches[index]
        selection = Selection.of(self.system.samples, batch.members)
        return partial(_enroll, self.system.loader(self.lineage(0)), selection, [one.id for one in batch.templates])


class Score(ByTemplate):
    stage = "score"

    def __init__(self, models: Enroll) -> None:
        system, self.models = models.system, models
        self.method = system.config.scoring if system.recipe.kind in ("gmm", "isv", "jfa") else "linear"
        linear = self.method == "linear"
        pairs = [group.pairs is not None and digests.of_array(group.pairs) for group in system.protocol.groups.values()]
        limit, sources = (BATCH_SAMPLES, system.samples) if linear else (EXACT_SAMPLES, system.features)
        super().__init__(system, ("probes", "z_probes"), limit, {"scoring": self.method}, [models], sources, pairs)
        self.sources = sources

    def task(self, index: int) -> Task:
        batch = self.batches[index]
        wanted = _rivals(self.system.protocol.groups[batch.group], batch)
        models, cohort = (self.models.files(batch.group, role) for role in ("models", "t_models"))
        scorer = _Scorer(self.lineage(0), self.system.loader(self.lineage(0)), self.method)
        selection = Selection.of(self.sources, batch.members)
        return partial(scorer.score, selection, [one.id for one in batch.templates], wanted, models, cohort)


@dataclass(frozen=True)
class _Scorer:
    scope: str
    load: Callable[[], System]
    method: str

    def score(
        self,
        probes: Selection,
        ids: list[str],
        wanted: Array,
        models: Sequence[tuple[slice, Stored]],
        cohort: Sequence[tuple[slice, Stored]],
    ) -> Arrays:
        compare, lengths = self._comparison(probes)

        def block(stored: Stored, rows: Array | slice) -> Array:
            enrolled = memo.remember(self.scope, stored, stored.read, lambda arrays: arrays["models"].nbytes)
            scores = compare(enrolled["models"][rows])
            scores[enrolled["lengths"][rows] == 0] = scores[:, lengths == 0] = np.nan
            return scores

        blocks = []
        for rows, stored in models:
            if len(local := wanted[(rows.start <= wanted) & (wanted < rows.stop)] - rows.start):
                blocks.append(block(stored, local if len(local) < rows.stop - rows.start else slice(None)))
        empty = np.empty((0, len(ids)), np.float32)
        return {
            "scores": np.concatenate([empty, *blocks]),
            "model_rows": wanted,
            "cohort_scores": np.concatenate([empty, *(block(stored, slice(None)) for _, stored in cohort)]),
            "probe_ids": files.encode(ids),
        }

    def _comparison(self, selection: Selection) -> tuple[Callable[[Array], Array], Array]:
        """What scores models against these probes, and each probe's number of vectors."""
        system, owner = self.load(), selection.owner
        if self.method == "linear":
            samples = selection.load(*system.fields)
            return partial(system.compare, probes=system.prepare(samples, owner)), np.bincount(
                owner, samples["lengths"]
            )
        assert isinstance(system, FactorSystem)
        vectors, shared = selection.vectors(), self.method == "exact-shared"
        probes = [[vectors[i] for i in np.flatnonzero(owner == probe)] for probe in range(owner[-1] + 1)]

        def compare(models: Array) -> Array:
            return np.column_stack([system.exact(models, probe, shared) for probe in probes]).astype(np.float32)

        return compare, np.bincount(owner, [len(sample) for sample in vectors])


def _batches(protocol: Protocol, roles: Sequence[str], limit: int) -> Iterator[Batch]:
    for name, group in protocol.groups.items():
        for role in roles:
            templates = group.templates(role)
            for rows in batches([len(template.samples) for template in templates], limit):
                yield Batch(name, role, rows, templates[rows])


def _rivals(group: Group, batch: Batch) -> Array:
    """The models that any probe of the batch meets."""
    if group.pairs is None or batch.role == "z_probes":
        return np.arange(len(group.models), dtype=np.int32)
    return np.unique(group.pairs[0, group.span(batch.rows)])


def _system(recipe: factory.Recipe, stored: Mapping[str, Stored]) -> System:
    return factory.build(recipe, {name: file.read() for name, file in stored.items()})


def _enroll(load: Callable[[], System], selection: Selection, ids: list[str]) -> Arrays:
    system = load()
    samples = selection.load(*system.fields)
    lengths = np.bincount(selection.owner, samples["lengths"]).astype(np.int64)
    return {"models": system.enroll(samples, selection.owner), "lengths": lengths, "ids": files.encode(ids)}
