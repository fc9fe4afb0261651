"""Every system, front end and modality, by name. Classes load on first use.

Other packages add systems and front ends through entry points. A config or a packed model names only entries,
never code.
"""

import hashlib
import inspect
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Generic, TypeVar

from sessvar_cli.errors import UserError, suggest

if TYPE_CHECKING:
    from sessvar_cli.modalities.extraction import FrontEnd
    from sessvar_cli.modalities.modality import Modality
    from sessvar_cli.systems.base import System

Entry = TypeVar("Entry")


@dataclass(frozen=True, eq=False)
class Registry(Generic[Entry]):
    noun: str
    group: str  # of entry points
    built_in: dict[str, str]

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in _plug_ins(self.group)

    def __getitem__(self, name: str) -> type[Entry]:
        if name in self.built_in:
            return resolve_name(f"sessvar_cli.{self.built_in[name]}")
        if name not in self:
            raise UserError(f"There is no {self.noun} '{name}'. {suggest(name, self.names())}")
        try:
            return _plug_ins(self.group)[name].load()
        except (ImportError, AttributeError) as error:
            raise UserError(f"The plug-in '{name}' cannot be loaded: {error}. Install it again.") from error

    def names(self) -> list[str]:
        return [*self.built_in, *self.plug_ins()]

    def plug_ins(self) -> list[str]:
        return [name for name in _plug_ins(self.group) if name not in self.built_in]

    def version(self, name: str) -> str | None:
        """A plug-in's version, with a digest of its source file, so that an edit counts too. None for our own."""
        return None if name in self.built_in else _version(self, name)


SYSTEMS: "Registry[System]" = Registry(
    "system",
    "sessvar.systems",
    {
        "gmm": "systems.factors:RelevanceMap",
        "mrh": "systems.histograms:Histograms",
        "isv": "systems.factors:Isv",
        "jfa": "systems.factors:Jfa",
        "ivector": "systems.ivectors:Ivectors",
        "plda": "systems.ivectors:IvectorsWithPlda",
        "covariance": "systems.second_order:Covariances",
        **dict.fromkeys(("ovp", "gap", "fcn", "xvector", "dvector"), "systems.neural:Neural"),
        "pretrained": "systems.pretrained:Pretrained",
        "embeddings": "systems.given_vectors:GivenEmbeddings",
        "scores": "systems.given_scores:GivenScores",
        "packed": "systems.packed:Packed",
    },
)
FRONT_ENDS: "Registry[FrontEnd]" = Registry(
    "front end",
    "sessvar.front_ends",
    {
        "dct": "modalities.face.crops:BlockDct",
        "pixels": "modalities.face.crops:Pixels",
        "mfcc": "modalities.speech.spectra:Cepstra",
        "fbank": "modalities.speech.spectra:Filterbanks",
        "imported": "modalities.imported:Imported",
    },
)
MODALITIES = {
    "face": "modalities.face:Faces",
    "speech": "modalities.speech:Speech",
    "features": "modalities.features:FeatureFiles",
}


@cache
def modality(name: str) -> "Modality":
    return resolve_name(f"sessvar_cli.{MODALITIES[name]}")()


def modalities() -> list["Modality"]:
    return [modality(name) for name in MODALITIES]


@cache
def _plug_ins(group: str) -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in entry_points(group=group)}


@cache
def _version(registry: Registry, name: str) -> str:
    package = _plug_ins(registry.group)[name].dist
    source = Path(inspect.getfile(registry[name])).read_bytes()
    return f"{package and package.version}+{hashlib.sha256(source).hexdigest()[:8]}"
