"""A system with its trained models, in whichever process needs it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sessvar_cli.arrays import Arrays
from sessvar_cli.systems.base import System
from sessvar_cli.workspace import memo
from sessvar_cli.workspace.artifact import Artifact
from sessvar_cli.workspace.files import Stored


class StoredModels(Mapping[str, Arrays]):
    """Each model is read when it is first used."""

    def __init__(self, files: Mapping[str, Stored]) -> None:
        self._files = files
        self._read: dict[str, Arrays] = {}

    def __getitem__(self, name: str) -> Arrays:
        if name not in self._read:
            self._read[name] = self._files[name].read()
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


@dataclass(frozen=True, eq=False)
class SystemLoader:
    """It names files, and so can travel to another machine. The tasks of one artifact share what it loads."""

    system: System
    files: Mapping[str, Stored]
    scope: str

    @classmethod
    def of(cls, system: System, trained: Mapping[str, Artifact], user: Artifact) -> "SystemLoader":
        return cls(system, {name: artifact.stored() for name, artifact in trained.items()}, user.lineage(0))

    def __call__(self) -> System:
        return memo.remember(self.scope, "system", lambda: self.system.load(StoredModels(self.files)))
