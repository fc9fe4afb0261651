"""The record that alone means an artifact is complete. It outlives arrays dropped to save disk."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sessvar_cli.workspace import digests, files
from sessvar_cli.workspace.publish import write_text

NAME = "manifest.json"
IMPLIED = {"ubm.thinning": False}  # what artifacts had that were stored before these keys existed


@dataclass(frozen=True)
class Manifest:
    stage: str
    label: str
    settings: dict[str, Any]  # the config keys of this stage and of all before it
    data: dict[str, str]  # digests of the lists and source files behind it
    inputs: dict[str, str]  # STAGE/KEY of each input, and the digest that it had
    parts: dict[str, dict[str, Any]]  # each file's digest, size and summary
    created: str
    sessvar: str

    @cached_property
    def digest(self) -> str:
        """Covers the arrays and nothing else."""
        return digests.of_value({name: part["digest"] for name, part in self.parts.items()})

    def write(self, folder: Path) -> None:
        content = asdict(self)
        record = {"format_version": files.FORMAT, "checksum": digests.of_value(content), **content}
        write_text(folder / NAME, json.dumps(record, indent=1))

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """None when it is absent or damaged; it can be written again from the files."""
        try:
            content = json.loads((folder / NAME).read_bytes())
            files.check_format(content.pop("format_version"), folder)
            return cls(**content) if content.pop("checksum") == digests.of_value(content) else None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
            return None


def with_implied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the implied keys of each section that is among them."""
    sections = {key.partition(".")[0] for key in settings}
    return {key: value for key, value in IMPLIED.items() if key.partition(".")[0] in sections} | dict(settings)


def manifests(work: Path, stage: str) -> dict[Path, Manifest]:
    """The complete artifacts of a stage, oldest first."""
    found = {}
    for path in work.glob(f"{stage}/*/{NAME}"):
        if manifest := Manifest.read(path.parent):
            found[path.parent] = manifest
    return {folder: found[folder] for folder in sorted(found, key=lambda folder: found[folder].created)}


def superseded(work: Path, manifest: Manifest) -> bool:
    """Whether anything that the artifact came from has since been redone with another outcome."""
    for name, digest in manifest.inputs.items():
        parent = Manifest.read(work / name)
        if parent and (parent.digest != digest or superseded(work, parent)):
            return True
    return False
