"""What every kind of data offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.config.schema import Config


class Modality(ABC):
    name: ClassVar[str]
    plural: ClassVar[str]  # what messages call its files
    suffixes: ClassVar[tuple[str, ...]]
    recipe: ClassVar[Mapping[str, Any]]  # how a config from `init` starts
    front_ends: ClassVar[Mapping[str, str]]  # for what a system reads, "vectors" or "frames", a registered name

    def require(self) -> None:  # noqa: B027
        """Stop, saying what to install, unless its files can be decoded."""

    @abstractmethod
    def decode(self, data: bytes) -> Any:
        """A file's content, as its front ends take it. ValueError says why not."""

    @abstractmethod
    def from_array(self, array: Array) -> Any:
        """The same, from a sample that is in memory. ValueError says why not."""

    def is_blank(self, decoded: Any) -> bool:
        """Whether the sample is so empty that a copy of it reveals nothing."""
        return False

    def needs_marks(self, config: Config) -> bool:
        return False

    def find_marks(self, decoded: Any) -> Marks:
        """The marks of a sample that came without any. ValueError says why not."""
        return ()
