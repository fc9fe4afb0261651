"""Using a packed system on new samples."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import UserError
from sessvar_cli.frontend.crop import Eyes
from sessvar_cli.modalities.face import detector
from sessvar_cli.models.gmm import GMM
from sessvar_cli.protocols import splitting
from sessvar_cli.protocols.locating import SUFFIXES
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.scoring.calibration import Calibration
from sessvar_cli.scoring.normalisation import Normaliser
from sessvar_cli.stages import frontends, networks
from sessvar_cli.stages.background import sample_statistics
from sessvar_cli.systems import factory
from sessvar_cli.workspace import files

File = str | os.PathLike[str]
Source = File | tuple[File, Eyes]  # without eyes, an uncropped face is found by the detector


class Decision(NamedTuple):
    score: float  # on the scale of the experiment's scores and threshold
    llr: float  # the natural logarithm of the calibrated likelihood ratio
    accepted: bool


@dataclass(frozen=True, eq=False)
class Enrolled:
    """A person's model, and its spread over the cohort, in each of the fused systems."""

    models: Sequence[Array]
    spreads: Sequence[Array]


class Verifier:
    def __init__(self, path: File) -> None:
        header, arrays = files.read(Path(path))
        if header.get("stage") != "pack":
            raise UserError(f"{path} is not a packed model. Make one with: sessvar pack CONFIG -o model.h5")
        self.threshold: float = header["threshold"]
        self._calibrated = header["calibrated"]
        self._calibration = factory.from_arrays(Calibration, _below(arrays, "calibration"))
        self._members = [
            _Member(spec, _below(arrays, str(i)), header["norm"], header["top"])
            for i, spec in enumerate(header["members"])
        ]

    def enroll(self, *sources: Source) -> Enrolled:
        """One person, from one or more files."""
        if not sources:
            raise ValueError("enrolment needs at least one file")
        loaded = [self._load(source) for source in sources]
        models, spreads = zip(*(member.enroll(loaded) for member in self._members), strict=True)
        return Enrolled(models, spreads)

    def enroll_gallery(self, gallery: File, source: Callable[[Path], Source] = Path) -> dict[str, Enrolled]:
        """Everyone in a folder that has a folder or a file for each person, or in a CSV of paths and people."""
        suffixes, people = SUFFIXES[self._members[0].front.config.modality], dict[str, list[Source]]()
        data, entries = splitting.collect(Path(gallery), suffixes, single_files=True)
        for entry, path in zip(entries, splitting.locate(data, entries, suffixes), strict=True):
            people.setdefault(entry.subject, []).append((path, entry.eyes) if entry.eyes else source(path))
        if not people:
            raise UserError(f"The gallery {gallery} holds no samples. Check the path.")
        return {person: self.enroll(*sources) for person, sources in people.items()}

    def verify(self, person: Enrolled, probe: Source) -> Decision:
        return self.identify({"": person}, probe)[0][1]

    def identify(self, gallery: Mapping[str, Enrolled], probe: Source) -> list[tuple[str, Decision]]:
        """Every person of the gallery, best match first."""
        loaded, people = [self._load(probe)], gallery.values()
        scores = np.column_stack(
            [
                member.score([one.models[i] for one in people], [one.spreads[i] for one in people], loaded)
                for i, member in enumerate(self._members)
            ]
        )
        llrs = self._calibration(scores)
        final = llrs if self._calibrated else scores[:, 0]
        decisions = [
            Decision(float(score), float(llr), float(score) >= self.threshold)
            for score, llr in zip(final, llrs, strict=True)
        ]
        return sorted(zip(gallery, decisions, strict=True), key=lambda match: -match[1].score)

    def _load(self, source: Source) -> tuple[Any, Sample]:
        path, eyes = source if isinstance(source, tuple) else (source, None)
        front = self._members[0].front
        try:
            decoded = front.decode(Path(path).read_bytes())
            if front.config.needs_eyes and not (eyes := eyes or detector.find_eyes(decoded)):
                raise ValueError("no face was found in it")
        except ValueError as error:
            raise UserError(f"Cannot use {path}: {error}. Give another file, or its eye positions.") from error
        return decoded, Sample("", str(path), "", str(path), eyes)


class _Member:
    """One of the fused systems, or the only one."""

    def __init__(self, spec: Mapping[str, Any], arrays: Arrays, norm: str, top: float) -> None:
        config, recipe = Config.model_validate(spec["config"]), factory.Recipe(**spec["recipe"])
        self.front = frontends.of(config, recipe.kind, lambda: spec["dimensions"])
        trained = {name: _below(arrays, name) for name in {key.partition("/")[0] for key in arrays}}
        self.cohort = trained.pop("cohort", {})
        self.system = factory.build(recipe, trained)
        self.encode: Callable[[list[Array]], Arrays]
        if "network" in trained:
            plan = networks.architecture(recipe.kind, self.front)
            self.encode = partial(networks.sample_embeddings, networks.load_network(plan, trained["network"]), plan)
        else:
            self.encode = partial(
                sample_statistics, factory.from_arrays(GMM, trained["ubm"]), regions=self.front.regions
            )
        self.normaliser = Normaliser(norm, top, self.cohort.get("t_spread", np.empty((0, 2))))

    def enroll(self, loaded: Sequence[tuple[Any, Sample]]) -> tuple[Array, Array]:
        model = self.system.enroll(*self._represent(loaded))
        if "z_probes" not in self.cohort:
            return model, np.ones((1, 2))
        return model, self.normaliser.spread(self.system.compare(model, self.cohort["z_probes"]))

    def score(self, models: Sequence[Array], spreads: Sequence[Array], loaded: Sequence[tuple[Any, Sample]]) -> Array:
        probe = self.system.prepare(*self._represent(loaded))
        scores = np.concatenate([self.system.compare(model, probe) for model in models])
        t_scores = self.system.compare(self.cohort.get("t_models", models[0][:0]), probe)
        return self.normaliser.apply(scores, np.concatenate(spreads), t_scores)[:, 0]

    def _represent(self, loaded: Sequence[tuple[Any, Sample]]) -> tuple[Arrays, Array]:
        vectors = []
        for decoded, sample in loaded:
            try:
                vectors.append(self.front.extract(self.front.normalise(decoded, sample)))
            except ValueError as error:
                raise UserError(f"Cannot use {sample.file}: {error}. Give another file.") from error
        return self.encode(vectors), np.zeros(len(vectors), np.int64)


def _below(arrays: Arrays, group: str) -> Arrays:
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{group}/")}
