"""The system `embeddings`: vectors that another tool computed, one for each sample."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli.arrays import Arrays
from sessvar_cli.config.schema import Config
from sessvar_cli.config.values import Location
from sessvar_cli.errors import Changed, Problems, UserError
from sessvar_cli.formats import vectors
from sessvar_cli.protocols import copies
from sessvar_cli.protocols.protocol import Protocol, Sample
from sessvar_cli.protocols.spellings import Spellings
from sessvar_cli.systems.embedding import EmbeddingSystem
from sessvar_cli.systems.steps import Census, Given, Step, protocol_digest
from sessvar_cli.workspace import digests, files


class GivenEmbeddings(EmbeddingSystem):
    Options = Location
    reads = "ids"
    encoder = ("table",)

    def needs(self, census: Census) -> dict[str, Step]:
        if self.options.root is None:
            raise UserError("The system 'embeddings' needs its vectors. Name them with 'embeddings: PATH'.")
        return {"table": ImportVectors(self.options.root, self.config, census.protocol)} | super().needs(census)

    @property
    def size(self) -> int:
        return self.trained["table"]["vectors"].shape[1]

    def represent(self, decoded: Any, sample: Sample) -> Arrays:
        row = _row(self._spellings, sample, self.options.root)
        return {"embeddings": self.trained["table"]["vectors"][row], "lengths": np.array(1, np.int64)}

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(id.decode(errors="surrogateescape") for id in self.trained["table"]["ids"])


class ImportVectors(Given):
    stage = "embed"

    def __init__(self, path: Path, config: Config, protocol: Protocol) -> None:
        self.path = path
        self.config = config
        self.protocol = protocol
        self.digest = self._digest()
        super().__init__("embeddings", "embeddings", self.digest)
        self.contents["protocol"] = protocol_digest(protocol)

    def read(self) -> Arrays:
        table = vectors.read(self.path)
        if self._digest() != self.digest:
            raise Changed(self.path)
        spellings = Spellings(table.ids)
        rows, faults = {}, []
        for sample in self.protocol.origins:
            try:
                rows[sample] = _row(spellings, sample, self.path)
            except ValueError as error:
                faults.append(f"{error}.")
        if faults and not (rows and self.config.skip_unreadable):
            cure = "Name each vector by its sample's path or key, or set skip_unreadable=true for those that have none."
            raise Problems(faults, f"The file's ids are like '{table.ids[0]}'. {cure}")

        def content(sample: Sample) -> object:
            return table.values[rows[sample]].tobytes() if sample in rows else sample

        originals = copies.find(self.protocol.origins, content, lambda *_: True)
        if leaks := list(copies.leaks(self.protocol, originals)):
            raise Problems(leaks, f"Equal vectors in {self.path} are copies of one sample.")
        return {"ids": files.encode(table.ids), "vectors": table.values}

    def _digest(self) -> str:
        """In a folder, the files' names are the ids, and so count too."""
        sources = vectors.sources(self.path)
        found = digests.of_sources([str(source) for source in sources], self.config.work)
        names = [source.relative_to(self.path).as_posix() for source in sources] if self.path.is_dir() else []
        return digests.of_value([names, [found[str(source)][0] for source in sources]])


def _row(spellings: Spellings, sample: Sample, path: Path) -> int:
    row = spellings.find(sample.id)
    if row is None:
        raise ValueError(f"{path} has no vector for '{sample.id}'")
    return row
