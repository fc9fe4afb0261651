"""Artifacts that cost less to compute again than to store."""

from functools import cached_property

from sessvar_cli.workspace import files
from sessvar_cli.workspace.artifact import DROPPED, Artifact
from sessvar_cli.workspace.manifest import Manifest


class OptionalArtifact(Artifact):
    """Its files are written only when its own stage is asked for. Otherwise its readers compute the parts in memory.

    What follows it must not depend on which happened, so a part is known by what it is made from, not by its bytes.
    """

    optional = True

    @property
    def usable(self) -> bool:
        return self.ready or all(one.ready for one in self.inputs)

    @property
    def dropped(self) -> bool:
        return self.current and not self.ready

    @cached_property
    def manifest(self) -> Manifest | None:
        """It is complete as soon as its inputs are."""
        if not all(one.current for one in self.inputs):
            return None
        written = Manifest.read(self.folder)
        if written and written.inputs == self._input_digests():
            return written
        parts = {name: {"digest": self.lineage(i), "size": None, "rows": None} for i, name in enumerate(self.parts)}
        return self._manifest_of(parts)

    def stored(self, index: int = 0) -> files.Stored:
        header = self.parts[index] in self.sizes and self.published(index)
        return files.Stored(self.path(index), header["digest"]) if header else self.in_memory(index)

    def in_memory(self, index: int) -> files.Stored:
        """What computes a part when it is read."""
        raise NotImplementedError

    def note_use(self) -> None:
        if Manifest.read(self.folder) != self.complete:
            self.complete.write(self.folder)
            (self.folder / DROPPED).touch()

    def _part_digest(self, index: int, header: files.Header) -> str:
        return self.record(index)["digest"]
