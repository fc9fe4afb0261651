"""The stage `score`. Its time and disk follow the number of trials, however few of all pairs are listed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.errors import UserError
from sessvar_cli.stages.loader import SystemLoader
from sessvar_cli.stages.matching import ByTemplate, Enroll, Templates
from sessvar_cli.systems.base import System
from sessvar_cli.workspace import digests, files, memo
from sessvar_cli.workspace.artifact import Task
from sessvar_cli.workspace.files import Stored

SPARSE = 32  # a block of scores costs about this many times less for each than single ones do
PIECE_BYTES = 32 << 20  # of models in hand at once
KEPT_BYTES = memo.BUDGET // 4  # for the models, or the T-models, of dev or of eval


class Score(ByTemplate):
    stage = "score"
    roles = ("probes", "z_probes")

    def __init__(self, models: Enroll) -> None:
        self.models = models
        system = models.blueprint.system
        pairs = [group.pairs is not None and digests.of_array(group.pairs) for group in models.protocol.groups.values()]
        super().__init__(models.blueprint, system.scoring_keys(), [models], system.probes_with_features, pairs)

    def task(self, index: int) -> Task:
        batch = self.batches[index]
        group = self.protocol.groups[batch.group]
        pairs = None
        if group.pairs is not None and batch.role == "probes":
            pairs = group.pairs[:, group.span(batch.rows)] - np.array([[0], [batch.rows.start]], np.int32)
        return partial(_score, self.loader(), self.templates(batch), pairs, *self._galleries[batch.group])

    def refresh(self) -> None:
        super().refresh()
        vars(self).pop("_galleries", None)

    @cached_property
    def _galleries(self) -> dict[str, list["_Gallery"]]:
        """Each group's models, and its T-models."""
        return {
            group: [_Gallery.of(self.models, group, role, self.lineage(0)) for role in self.models.roles]
            for group in self.protocol.groups
        }


def prepare(system: System, templates: Templates) -> tuple[Array, Array]:
    """The probes, and each one's number of vectors."""
    samples, owner, lengths = templates.load(system.fields, system.probes_with_features)
    return system.prepare(samples, owner), lengths


@dataclass(frozen=True, eq=False)
class _Gallery:
    """Enrolled models, in their files. They stay in memory if all fit; otherwise the wanted rows are read each time."""

    files: Sequence[Stored]
    starts: Array  # the first model of each file, and then the number of all
    size: int  # bytes
    scope: str

    @classmethod
    def of(cls, models: Enroll, group: str, role: str, scope: str) -> "_Gallery":
        batches = models.batches_of(group, role)
        starts = np.array([0, *(batch.rows.stop for batch in batches.values())])
        size = sum(models.record(index)["size"] for index in batches)
        return cls([models.stored(index) for index in batches], starts, size, scope)

    @property
    def everyone(self) -> Array:
        return np.arange(self.starts[-1], dtype=np.int32)

    def pieces(self, wanted: Array) -> Iterator[tuple[Array, Arrays]]:
        """The wanted models, which are in order, some at a time: their numbers, and their `models` and `lengths`."""
        step = max(1, PIECE_BYTES * self.starts[-1] // max(1, self.size))
        for start in range(0, len(wanted), step):
            numbers = wanted[start : start + step]
            if self.size > KEPT_BYTES:
                yield numbers, self._read(numbers)
                continue
            kept = memo.remember(self.scope, self.files[0], partial(self._read, self.everyone), lambda _: self.size)
            rows = slice(numbers[0], numbers[-1] + 1) if numbers[-1] - numbers[0] < len(numbers) else numbers
            yield numbers, {name: array[rows] for name, array in kept.items()}

    def id_of(self, model: int) -> str:
        file = int(self.starts.searchsorted(model, "right")) - 1
        return self.files[file].read("ids")["ids"][model - self.starts[file]].decode(errors="replace")

    def _read(self, numbers: Array) -> Arrays:
        cuts = numbers.searchsorted(self.starts)
        parts = [
            self.files[file].rows(numbers[cuts[file] : cuts[file + 1]] - self.starts[file], "models", "lengths")
            for file in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _Probes:
    """One batch, ready to be scored. Where either side of a trial was not acquired, the score is NaN."""

    def __init__(self, system: System, templates: Templates) -> None:
        self.system = system
        self.ids = templates.ids
        self.probes, lengths = prepare(system, templates)
        self.acquired = lengths > 0

    def block(self, gallery: _Gallery, wanted: Array) -> Array:
        """Every probe against every wanted model, (models, probes)."""
        blocks = [np.empty((0, len(self.ids)), self.system.precision)]
        for numbers, enrolled in gallery.pieces(wanted):
            scores = np.asarray(self.system.compare(enrolled["models"], self.probes), self.system.precision)
            model, probe = np.ogrid[: len(numbers), : len(self.ids)]
            blocks.append(self._checked(scores, enrolled["lengths"][model] > 0, gallery, numbers[model], probe))
        return np.concatenate(blocks)

    def listed(self, gallery: _Gallery, pairs: Array) -> Array:
        """The scores of the pairs (2, N) of a model and a probe, which are ordered by probe."""
        scores = np.empty(pairs.shape[1], self.system.precision)
        for numbers, enrolled in gallery.pieces(np.unique(pairs[0])):
            trials = np.flatnonzero((numbers[0] <= pairs[0]) & (pairs[0] <= numbers[-1]))
            model, probe = pairs[:, trials]
            rows = numbers.searchsorted(model)
            found = np.empty(len(trials), scores.dtype)
            for start, end in pairwise([*np.unique(probe, return_index=True)[1].tolist(), len(trials)]):
                one = self.probes[probe[start] : probe[start] + 1]
                found[start:end] = self.system.compare(enrolled["models"][rows[start:end]], one)[:, 0]
            scores[trials] = self._checked(found, enrolled["lengths"][rows] > 0, gallery, model, probe)
        return scores

    def _checked(self, scores: Array, enrolled: Array, gallery: _Gallery, model: Array, probe: Array) -> Array:
        """`enrolled`, `model` and `probe` broadcast to the scores."""
        acquired = enrolled & self.acquired[probe]
        if self.system.reads != "trials" and (faulty := acquired & ~np.isfinite(scores)).any():
            model, probe = (np.broadcast_to(numbers, scores.shape)[faulty][0] for numbers in (model, probe))
            raise UserError(
                f"The system '{self.system.name}' gives no finite score for the model {gallery.id_of(int(model))} and "
                f"the probe {self.ids[probe]}. Check what it makes of their samples, and the models that it trained."
            )
        scores[~acquired] = np.nan
        return scores


def _score(load: SystemLoader, templates: Templates, pairs: Array | None, models: _Gallery, cohort: _Gallery) -> Arrays:
    probes = _Probes(load(), templates)
    wanted = models.everyone if pairs is None else np.unique(pairs[0])
    saving = 1 if probes.system.probes_with_features else SPARSE
    if pairs is not None and saving * pairs.shape[1] < len(wanted) * len(templates.ids):
        trials = {"scores": probes.listed(models, pairs), "model_rows": pairs[0]}
    else:
        trials = {"scores": probes.block(models, wanted), "model_rows": wanted}
    return trials | {"cohort_scores": probes.block(cohort, cohort.everyone), "probe_ids": files.encode(templates.ids)}
