"""An artifact: a folder of files, named by a key that hashes its recipe."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from sessvar_cli import __version__
from sessvar_cli.arrays import Arrays
from sessvar_cli.workspace import digests, files
from sessvar_cli.workspace.manifest import IMPLIED, NAME, Manifest

Task = Callable[[], Arrays]  # must pickle, to reach a Dask worker
CHECKPOINT = "checkpoint.h5"
DROPPED = "dropped"  # marks arrays that were removed on purpose


class Artifact:
    """Subclasses declare a stage: its inputs and parameters in `__init__`, and its work in `task`."""

    stage: str
    version: int = 1  # raised whenever the stage's output changes
    serial: bool = False  # whether its parts take too much memory to be made side by side
    optional: bool = False  # whether its readers can do without its files
    late: bool = False  # whether it is quicker to make after the others of its stage
    parts: Sequence[str] = ("model",)  # the files, without ".h5"

    def __init__(
        self,
        work: Path,
        label: str,
        params: Mapping[str, Any],
        inputs: Sequence["Artifact"] = (),
        data: Mapping[str, str] = {},
    ) -> None:
        self.work = work
        self.label = label
        self.params = dict(params)
        self.tags: list[str] = []  # tell apart, in messages, artifacts that have one label
        self.inputs = list({one.name: one for one in inputs}.values())
        self.settings: dict[str, Any] = _merged(*(one.settings for one in self.inputs), params)
        self.data: dict[str, str] = _merged(*(one.data for one in self.inputs), data)
        keyed = {key: value for key, value in self.params.items() if (key, value) not in IMPLIED.items()}
        # The first half of the key leaves the data out, so artifacts that may share files sort together.
        recipe = [self.stage, self.version, label, keyed, sorted({one.family for one in self.inputs})]
        self.family: str = digests.of_value(recipe)
        whole = digests.of_value([self.family, dict(data), [one.name for one in self.inputs]])
        self.name: str = f"{self.stage}/{self.family[:6]}{whole[:14]}"
        self.folder = work / self.name

    def __str__(self) -> str:
        return f"{self.stage} ({self.title})"

    @property
    def title(self) -> str:
        users = ", ".join(tag for tag in dict.fromkeys(self.tags) if tag != self.label)
        return f"{self.label}, for {users}" if users else self.label

    def task(self, index: int) -> Task:
        """What computes part `index`."""
        raise NotImplementedError

    def problems(self) -> Iterator[str]:
        """Reasons why the recipe cannot work on this data."""
        return iter(())

    def lineage(self, index: int) -> str:
        """A digest of all that part `index` is made from. A file with another lineage is stale."""
        return self._lineage

    @cached_property
    def _lineage(self) -> str:
        return digests.of_value([self.name, self._input_digests()])

    def header(self, index: int) -> files.Header:
        return {"stage": self.stage, "settings": self.settings, "lineage": self.lineage(index)}

    def path(self, index: int) -> Path:
        return self.folder / f"{self.parts[index]}.h5"

    def stored(self, index: int = 0) -> files.Stored:
        return files.Stored(self.path(index), self.record(index)["digest"])

    def record(self, index: int) -> dict[str, Any]:
        """The manifest's entry for a part."""
        return self.complete.parts[self.parts[index]]

    @cached_property
    def manifest(self) -> Manifest | None:
        return Manifest.read(self.folder)

    @property
    def complete(self) -> Manifest:
        if self.manifest is None:
            raise files.Replaced(f"{self.folder} is being redone by another job.")
        return self.manifest

    @cached_property
    def current(self) -> bool:
        """Complete, and made from the inputs as they are now. The arrays may have been dropped."""
        if not all(one.current for one in self.inputs):
            return False
        return self.manifest is not None and self.manifest.inputs == self._input_digests()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The size of each part that has a file."""
        if not self.folder.is_dir():
            return {}
        wanted = {f"{part}.h5": part for part in self.parts}
        sizes = {}
        for entry in os.scandir(self.folder):
            if entry.name in wanted:
                with suppress(FileNotFoundError):  # another job has just discarded it
                    sizes[wanted[entry.name]] = entry.stat().st_size
        return sizes

    @property
    def ready(self) -> bool:
        """Current, with every file in place."""
        return self.current and self.sizes == {name: part["size"] for name, part in self.complete.parts.items()}

    @property
    def usable(self) -> bool:
        """Whether what follows it can be built now."""
        return self.ready

    @property
    def dropped(self) -> bool:
        return self.current and not self.ready and (self.folder / DROPPED).exists()

    def refresh(self) -> None:
        """Forget what was seen on disk."""
        for name in ("manifest", "current", "sizes", "_lineage"):
            vars(self).pop(name, None)

    def published(self, index: int) -> files.Header | None:
        """The header of a part's file, if that is sound and made from the present inputs."""
        try:
            header = files.read_header(self.path(index))
        except files.Damaged:
            return None
        return header if header.get("lineage") == self.lineage(index) else None

    def seal(self) -> bool:
        """Write the manifest if every part is there. Any job that finds them all may do it."""
        self.refresh()
        if not all(one.current for one in self.inputs) or len(self.sizes) < len(self.parts):
            return False
        parts = {}
        for index, name in enumerate(self.parts):
            if not (header := self.published(index)):
                return False
            parts[name] = {"digest": self._part_digest(index, header), "size": self.sizes[name], "rows": header["rows"]}
        self._manifest_of(parts).write(self.folder)
        for name in (CHECKPOINT, DROPPED):
            (self.folder / name).unlink(missing_ok=True)
        self.refresh()
        return True

    def discard(self, indices: Sequence[int]) -> None:
        """Remove parts so that they are made again. The manifest goes first."""
        for path in (self.folder / NAME, self.folder / CHECKPOINT, *map(self.path, indices)):
            path.unlink(missing_ok=True)
        self.refresh()

    def note_use(self) -> None:
        """Called before anything is built from it."""

    def _part_digest(self, index: int, header: files.Header) -> str:
        return header["digest"]

    def _manifest_of(self, parts: dict[str, dict[str, Any]]) -> Manifest:
        return Manifest(
            stage=self.stage,
            label=self.label,
            settings=self.settings,
            data=self.data,
            inputs=self._input_digests(),
            parts=parts,
            created=datetime.now(UTC).isoformat(timespec="milliseconds"),
            sessvar=__version__,
        )

    def _input_digests(self) -> dict[str, str]:
        return {one.name: one.complete.digest for one in self.inputs}


def with_ancestors(targets: Sequence[Artifact]) -> list[Artifact]:
    """Each artifact once, after its inputs."""
    return _walk(targets, lambda _: True)


def needed(targets: Sequence[Artifact], asked: Sequence[Artifact] = ()) -> list[Artifact]:
    """What must be built, in order, for the targets to be usable. An optional artifact only if it is `asked` for."""
    return [one for one in _walk(targets, lambda artifact: not artifact.ready) if not one.optional or one in asked]


def _merged(*mappings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for mapping in mappings for key, value in mapping.items()}


def _walk(targets: Sequence[Artifact], wanted: Callable[[Artifact], bool]) -> list[Artifact]:
    found: dict[str, Artifact] = {}

    def visit(artifact: Artifact) -> None:
        if artifact.name not in found and wanted(artifact):
            for one in artifact.inputs:
                visit(one)
            found[artifact.name] = artifact

    for target in targets:
        visit(target)
    return list(found.values())
