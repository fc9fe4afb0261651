"""What every kind of data offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from sessvar_cli.arrays import Array, Arrays, Marks
from sessvar_cli.config.schema import Config
from sessvar_cli.config.speech_keys import Degrade
from sessvar_cli.errors import UserError


class Trait(NamedTuple):
    """Something to measure of a sample. Packed models hold limits under its name, so a new measure needs a new one."""

    tolerance: float  # the least distance from the known samples at which one is refused
    low: str | None = None  # the reason for refusing a sample that has too little of it; None where that does no harm
    high: str | None = None
    pattern: bool = False  # whether its values make one pattern, or each has limits of its own


class Modality(ABC):
    name: ClassVar[str]
    plural: ClassVar[str]  # what messages call its files
    suffixes: ClassVar[tuple[str, ...]]
    recipe: ClassVar[Mapping[str, Any]]  # how a config from `init` starts
    pretrained_recipe: ClassVar[str | None] = None  # the bundled config that `init --pretrained` extends
    front_ends: ClassVar[Mapping[str, str]]  # for what a system reads, "vectors" or "frames", a registered name
    marked: ClassVar[bool] = False  # whether samples have marks, such as eyes
    has_parts: ClassVar[bool] = False  # whether a list may select a `protocols.parts.Part` of a file
    degrades: ClassVar[bool] = False  # whether it has `degraded`, and its front ends `augmented`
    stands_in: ClassVar[bool] = False  # whether a.npy may stand for the a.png that a list names
    traits: ClassVar[Mapping[str, Trait]] = {}  # by which a packed model refuses unusual samples

    def require(self) -> None:  # noqa: B027
        """Stop, saying what to install, unless its files can be decoded."""

    @abstractmethod
    def decode(self, data: bytes) -> Any:
        """A file's content, as its front ends take it. ValueError says why not."""

    def decoder_version(self, file: str) -> int:
        """Raised for a kind of file whenever `decode` gives something else for it, so that nothing stale is used."""
        return 1

    def open(self, data: bytes) -> Callable[[Marks | None], Any]:
        """Decode a file once, for all the samples in it. The result gives each by its marks, or raises ValueError."""
        decoded = self.decode(data)
        return lambda _: decoded

    @abstractmethod
    def from_array(self, array: Array) -> Any:
        """The same, from a sample that is in memory. ValueError says why not."""

    def settled(self, config: Config, files: Collection[str]) -> Config:
        """The config, with whatever it leaves to the data filled in."""
        return config

    def variety(self, decoded: Any) -> str:
        """A name for its kind, where a mixture of kinds misleads a system."""
        return ""

    def on_mixture(self, config: Config) -> str:
        """What to know or do about such a mixture."""
        return ""

    def is_blank(self, decoded: Any) -> bool:
        """Whether the sample is so empty that a copy of it reveals nothing."""
        return False

    def measure(self, decoded: Any, marks: Marks | None, config: Config) -> Arrays:
        """A vector for each of `traits`. ValueError says why the sample cannot be acquired."""
        return {}

    def degraded(self, decoded: Any, options: Degrade, seed: Sequence[int]) -> Any:
        """The sample as if it were taken in worse conditions."""
        raise UserError("Only speech can be degraded. Remove the 'degrade' keys.")

    def needs_marks(self, config: Config) -> bool:
        return False

    def find_marks(self, decoded: Any, name: str = "the sample") -> Marks:
        """The marks of a sample that came without any. ValueError says why not; a warning uses the name."""
        return ()

    def check_marks(self, marks: Marks) -> None:  # noqa: B027
        """ValueError if these can be the marks of no sample."""

    def same_place(self, one: Marks | None, other: Marks | None) -> bool:
        """Whether two sets of marks in files of equal content mean one sample."""
        return True
