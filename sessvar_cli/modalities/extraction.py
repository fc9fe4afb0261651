"""What every front end offers: the way from a decoded sample to its feature vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel

from sessvar_cli import registry
from sessvar_cli.arrays import Array, Marks
from sessvar_cli.config.schema import Config, flatten
from sessvar_cli.errors import UserError

Keys = dict[str, Any]  # dotted config keys and their values


@dataclass(frozen=True)
class FrontEnd(ABC):
    """A front end's further fields are the config keys and sections that it uses, under the same names."""

    modality: ClassVar[str]
    Options: ClassVar[type[BaseModel] | None] = None  # its own section, which has its registered name
    has_signal: ClassVar[bool] = True  # whether `preprocess` has anything to store before `extract`
    cheap: ClassVar[bool] = False  # whether `extract` takes less time than reading its vectors from disk
    sixteen_bit: ClassVar[bool] = False  # whether its signals come from `frontend.sixteen_bits.rounded`

    name: str
    options: Any

    @classmethod
    def of(cls, name: str, config: Config, width: Callable[[], int]) -> Self:
        """`width` tells the number of dimensions in the files, for a front end that cannot know it."""
        shared = {field.name: getattr(config, field.name) for field in fields(cls)[2:]}
        return cls(name, config.section(name), **shared)

    @abstractmethod
    def normalise(self, decoded: Any, marks: Marks | None) -> Array:
        """The signal that `preprocess` stores, in float32. ValueError says why the sample cannot be acquired."""

    @abstractmethod
    def extract(self, signal: Array) -> Array:
        """Feature vectors (T, dimensions) in float32."""

    @property
    @abstractmethod
    def dimensions(self) -> int: ...

    def augmented(self, signal: Array, copy: int, rng: np.random.Generator) -> Array:
        """The signal as if from another session, in a modality that `degrades`. Copies are numbered from 0."""
        raise NotImplementedError

    @property
    def plainer(self) -> "FrontEnd | None":
        """A front end whose signal `refined` turns into this one's, so that the sample is not decoded for both."""
        return None

    def refined(self, signal: Array) -> Array:
        raise NotImplementedError

    def preprocess_keys(self) -> Keys:
        """What `normalise` depends on."""
        return self.keys()

    def extract_keys(self) -> Keys:
        return self.keys()

    def keys(self, *names: str) -> Keys:
        """The named fields, or all, as dotted keys."""
        values = {name: getattr(self, name) for name in names or [field.name for field in fields(self)[2:]]}
        return flatten({k: v.model_dump(mode="json") if isinstance(v, BaseModel) else v for k, v in values.items()})

    @property
    def signal_shape(self) -> tuple[int, ...]:
        """Of one row of the signal."""
        return ()

    @property
    def length(self) -> int | None:
        """The number of vectors, where all samples have the same."""
        return None

    @property
    def regions(self) -> Array | None:
        """MRH's region of each vector, where the vectors have places."""
        return None


def front_end(config: Config, reads: str, width: Callable[[], int]) -> FrontEnd:
    """The front end that the config names, or else its modality's for what the system reads."""
    name = config.front_end or registry.modality(config.modality).front_ends[reads]
    kind = registry.FRONT_ENDS[name]
    if kind.modality != config.modality:
        raise UserError(f"The front end '{name}' is for the modality {kind.modality}, not {config.modality}.")
    return kind.of(name, config, width)


def plug_in_keys(table: registry.Registry, name: str, options: BaseModel | None) -> Keys:
    """A plug-in's version and options, which are part of the key of all that it makes. Our own have none."""
    if not (version := table.version(name)):
        return {}
    return {f"{name} version": version} | (flatten({name: options.model_dump(mode="json")}) if options else {})
