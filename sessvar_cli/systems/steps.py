"""What a system asks to have trained, and what the training is given. The stages do the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.models.corpus import Batch, Corpus
from sessvar_cli.protocols.protocol import ROLES, Protocol, Sample, by_person
from sessvar_cli.workspace import digests

if TYPE_CHECKING:
    from sessvar_cli.systems.base import System

People = Sequence[Sequence[Sample]]


@dataclass(frozen=True, eq=False)
class Census:
    """Who is there to train on."""

    protocol: Protocol
    config: Config
    copies: int = 0  # the further sessions that augmentation makes of each training sample

    @cached_property
    def people(self) -> People:
        """Those who train the models after the UBM. The subsets that train.people chooses are nested."""
        everyone = by_person(self.protocol.train[""])
        chosen = np.random.default_rng(self.config.seed).permutation(len(everyone))[: self.config.train.people]
        return [self.augmented(everyone[i]) for i in sorted(chosen)]

    def augmented(self, samples: Sequence[Sample]) -> list[Sample]:
        return [*samples, *(sample.copy(number) for number in range(self.copies) for sample in samples)]

    @property
    def samples(self) -> int:
        return sum(map(len, self.people))


class Crops(ABC):
    @abstractmethod
    def __len__(self) -> int:
        """In an epoch."""

    @abstractmethod
    def epoch(self, batch: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Shuffled batches of crops (S, frames, M), and their people."""


class TrainingData(ABC):
    """A step's people, in the forms that training needs. Functions that it is given must pickle, to reach Dask."""

    trained: Mapping[str, Arrays]  # the models that the step comes after
    workers: int

    @abstractmethod
    def corpus(
        self, make: Callable[["System", Arrays, Array], Batch], size: Callable[[Batch], int] | None = None
    ) -> Corpus[Batch]:
        """`make(system, encoded samples, owner)` for batches of whole people. Given their `size`, they are kept."""

    @abstractmethod
    def gather(self, rows: Callable[[Any, Arrays], Array]) -> tuple[Array, Array]:
        """`rows(system, encoded samples)` of all samples that were acquired, and their people, numbered from 0."""

    @abstractmethod
    def vectors(self, limit: int | None, seed: int) -> tuple[Corpus[Array], int]:
        """A random sample of the feature vectors, and its size."""

    @abstractmethod
    def crops(self, frames: int) -> Crops:
        """Random runs of `frames` vectors, as many from each sample as would fit in it."""

    @abstractmethod
    def decoded(self) -> Iterator[Any]:
        """The samples themselves, without those that cannot be read."""


class Step:
    """One model. A subclass implements `fit` or, for a checkpoint after each iteration, `train`."""

    stage: ClassVar[str] = "enroll"  # the command that makes it
    version: ClassVar[int] = 1  # raised whenever its output changes
    reads: ClassVar[Literal["encoded", "features", "samples"] | None] = "encoded"
    shared: ClassVar[bool] = False  # whether it is the same whichever system asks
    objective: ClassVar[str] = ""  # what the history holds, where that is worth a plot
    iterations = 1

    def __init__(self, label: str, keys: Keys, people: People = (), after: Sequence[str] = ()) -> None:
        """`keys` are all the settings that it depends on, and `after` names the system's models that it uses."""
        self.label = label
        self.keys = keys
        self.people = people
        self.after = after
        self.contents: dict[str, str] = {}  # digests of whatever else it reads

    def fit(self, data: TrainingData) -> Arrays:
        raise NotImplementedError

    def train(self, data: TrainingData, resume: Arrays | None, history: list[float]) -> Iterator[Arrays]:
        """Yield the state after each iteration, having appended that iteration's objective to `history`."""
        model = self.fit(data)
        history[:] = [0.0]
        yield model

    def finish(self, state: Arrays) -> Arrays:
        """The part of the last state that is the model."""
        return state

    def problems(self) -> Iterator[str]:
        """Reasons why it cannot work on this data."""
        return iter(())

    def require(self) -> None:
        """Stop unless all that training needs is installed."""

    def phases(self) -> dict[str, slice]:
        """The parts of the history that belong together, by name."""
        return {"": slice(None)}


class Given(Step):
    """A model that comes from a file, known by a digest of its content."""

    reads = None
    shared = True

    def __init__(self, key: str, noun: str, digest: str, after: Sequence[str] = ()) -> None:
        super().__init__("imported", {key: digest[:8]}, after=after)
        self.contents = {f"imported {noun}": digest}

    def read(self) -> Arrays:
        """The model. UserError says what is wrong with the file."""
        raise NotImplementedError

    def fit(self, data: TrainingData) -> Arrays:
        return self.read()


def protocol_digest(protocol: Protocol) -> str:
    """Of who trains, of every template and of the trials, for a step that checks a file against them."""
    listed: list[object] = [[(sample.subject, sample.id) for sample in protocol.train[""]]]
    for name, group in protocol.groups.items():
        listed += [name, group.pairs is not None and digests.of_array(group.pairs)]
        for role in ROLES:
            listed.append([(one.subject, one.id, [s.id for s in one.samples]) for one in group.templates(role)])
    return digests.of_value(listed)
