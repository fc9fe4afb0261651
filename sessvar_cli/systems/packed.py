"""The system `packed`: a model from `sessvar pack`, evaluated on new data without its training set."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.config.values import Location
from sessvar_cli.errors import Changed, UserError
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.systems import bundle
from sessvar_cli.systems.base import System
from sessvar_cli.systems.steps import Census, Given, Step
from sessvar_cli.workspace import digests, files


class Packed(System):
    """Its raw scores are those of `verify`, with the model's own cohort and calibration."""

    Options = Location
    reads = "samples"
    encoder = ("model",)

    def needs(self, census: Census) -> dict[str, Step]:
        if self.options.root is None:
            raise UserError("The system 'packed' needs its file. Name it with 'packed: model.h5'.")
        return {"model": ImportBundle(self.options.root, self.config)}

    @property
    def fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._bundle.fields

    def represent(self, decoded: Any, sample: Sample) -> Arrays:
        return self._bundle.represent(decoded, sample)

    def blank(self) -> Arrays:
        return self._bundle.blank()

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        return self._bundle.enroll(samples, owner)

    def prepare(self, samples: Arrays, owner: Array) -> Array:
        return self._bundle.prepare(samples, owner)

    def compare(self, models: Array, probes: Array) -> Array:
        return self._bundle.compare(models, probes)[0].astype(np.float32)

    @cached_property
    def _bundle(self) -> bundle.Bundle:
        arrays = dict(self.trained["model"])
        return bundle.Bundle(json.loads(arrays.pop("header").item()), arrays)


class ImportBundle(Given):
    stage = "embed"

    def __init__(self, path: Path, config: Config) -> None:
        self.path = path
        self.config = config
        self.header = bundle.read(path, ())[0]
        super().__init__("packed", "model", digests.of_value(self.header))
        self.keys |= bundle.installed_versions(self.header)

    def problems(self) -> Iterator[str]:
        for key in ("modality", "cropped"):
            theirs, ours = self.header["members"][0]["config"][key], getattr(self.config, key)
            if theirs != ours:
                yield f"{self.path} was made with {key}={theirs}, and this config has {key}={ours}. They must agree."

    def read(self) -> Arrays:
        header, arrays = files.read(self.path)
        if header != self.header:
            raise Changed(self.path)
        return arrays | {"header": np.array(json.dumps(header).encode())}
