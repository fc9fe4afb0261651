"""What every system offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel

from sessvar_cli import registry
from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.modalities.extraction import FrontEnd, Keys, front_end, plug_in_keys
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.systems.steps import Census, Step


class System(ABC):
    """A way to verify. It is declared from a config alone, and works once `load` has given it its trained models.

    `samples` holds what `encode` gave, one row a sample, and `lengths`; `owner` (S,) numbers their templates.
    """

    Options: ClassVar[type[BaseModel] | None] = None  # its own section of the config
    section: ClassVar[str | None] = None  # that section's name, where it is not the system's

    # What it takes: a front end's feature "vectors" or a network's "frames"; the decoded "samples"; or nothing
    # but the samples' "ids", or the "trials".
    reads: ClassVar[Literal["vectors", "frames", "samples", "ids", "trials"]] = "vectors"
    encoded_by: ClassVar[str] = "embed"  # the stage that stores what `encode` gives
    encoder: tuple[str, ...] = ()  # the trained models that `encode` uses
    fields: tuple[str, ...]  # the datasets of `encode` that `enroll` and `prepare` use
    precision: ClassVar[type[np.floating]] = np.float32  # in which its scores are stored

    front: FrontEnd  # of a system that reads vectors or frames

    def __init__(self, name: str, config: Config, width: Callable[[], int]) -> None:
        self.name = name
        self.config = config
        self.options: Any = config.section(self.section or name)
        self.trained: Mapping[str, Arrays] = {}
        if self.has_front_end:
            self.front = front_end(config, self.reads, width)

    @classmethod
    def opens_samples(cls) -> bool:
        return cls.reads not in ("ids", "trials")

    @property
    def has_front_end(self) -> bool:
        return self.reads in ("vectors", "frames")

    def needs(self, census: Census) -> dict[str, Step]:
        """The models to train, by name, each after those that it uses."""
        return {}

    def require(self) -> None:  # noqa: B027
        """Stop unless all that `encode` needs is installed."""

    def load(self, trained: Mapping[str, Arrays]) -> Self:
        """The system with those models, which it finds in `self.trained`."""
        loaded = type(self)(self.name, self.config, lambda: self.front.dimensions)
        loaded.trained = trained
        return loaded

    def encode(self, vectors: Array) -> Arrays:
        """One sample's statistics or embedding, from its vectors (T, M)."""
        raise NotImplementedError

    def represent(self, decoded: Any, sample: Sample) -> Arrays:
        """The same from the sample itself, with `lengths`. ValueError says why it cannot be acquired."""
        return self.measured(self.front.extract(self.front.normalise(decoded, sample.marks)))

    def blank(self) -> Arrays:
        """What stands for a sample that was not acquired: zeros, in the shapes that `encode` gives."""
        raise NotImplementedError

    @abstractmethod
    def enroll(self, samples: Arrays, owner: Array) -> Array:
        """One row for each model."""

    @abstractmethod
    def prepare(self, samples: Arrays, owner: Array) -> Array:
        """One row for each probe."""

    def compare(self, models: Array, probes: Array) -> Array:
        """Every model's score for every probe."""
        return (models @ probes.T).astype(np.float32, copy=False)

    def decompose(self, samples: Arrays) -> tuple[Array, Array]:
        """The client's and the session's offset in each sample, for a system that has `separates_sessions`."""
        raise NotImplementedError

    # What its artifacts are keyed by, besides their inputs. A plug-in's version and options always count.

    def encoding_keys(self) -> Keys:
        return self.plug_in_keys

    def enrolment_keys(self) -> Keys:
        return {}

    def scoring_keys(self) -> Keys:
        return {"scoring": "linear"}

    @property
    def plug_in_keys(self) -> Keys:
        return plug_in_keys(registry.SYSTEMS, self.name, self.options)

    # What it can do.

    separates_sessions: ClassVar[bool] = False

    @property
    def probes_with_features(self) -> bool:
        """Whether `prepare` takes each sample's `features`, in place of what `encode` gave."""
        return False

    def why_not_packed(self) -> str | None:
        if not self.opens_samples():
            return f"The system '{self.name}' has only what other tools computed, and cannot encode a new sample."
        return None

    def measured(self, vectors: Array) -> Arrays:
        """`encode`, with the number of vectors. None means a failure to acquire."""
        return (self.encode(vectors) if len(vectors) else self.blank()) | {"lengths": np.array(len(vectors), np.int64)}


def declare(kind: str, config: Config, width: Callable[[], int]) -> System:
    """`width` tells the number of dimensions of imported features."""
    return registry.SYSTEMS[kind](kind, config, width)


def stacked(samples: Iterable[Arrays]) -> Arrays:
    """The datasets of several samples, one row each."""
    rows = list(samples)
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
