"""Every system, front end and modality, by name. Classes load on first use.

Other packages add systems and front ends through the entry point groups `sessvar.systems` and
`sessvar.front_ends`. A config or a packed model names only entries, never code.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sessvar_cli.modalities.modality import Modality

MODALITIES = {
    "face": "sessvar_cli.modalities.face:Faces",
    "speech": "sessvar_cli.modalities.speech:Speech",
    "features": "sessvar_cli.modalities.features:FeatureFiles",
}


@cache
def modality(name: str) -> "Modality":
    return resolve_name(MODALITIES[name])()


def modalities() -> list["Modality"]:
    return [modality(name) for name in MODALITIES]
