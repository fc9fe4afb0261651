"""Every known database, by name. Its rule builds the lists from a copy of it, and loads on first use."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from sessvar_cli.errors import UserError, suggest

if TYPE_CHECKING:
    from sessvar_cli.protocols.lists import Lists

RULES = {
    "an4": "speech_sets:an4",
    "atnt": "face_sets:atnt",
    "banca": "face_sets:banca",
    "lfw": "face_sets:lfw",
    "librispeech": "speech_sets:librispeech",
    "mobio-female": "face_sets:mobio",
    "mobio-male": "face_sets:mobio",
    "muct": "face_sets:muct",
    "multipie": "face_sets:multipie",
    "scface": "face_sets:scface",
    "speech-commands": "speech_sets:speech_commands",
    "voxceleb1": "speech_sets:voxceleb1",
    "voxceleb1-e": "speech_sets:voxceleb1",
    "voxceleb1-h": "speech_sets:voxceleb1",
    "yaleb": "face_sets:yaleb",
}


def generate(name: str, data: Path) -> "Lists":
    if name not in RULES:
        raise UserError(f"There is no database '{name}'. {suggest(name, RULES)}")
    lists = resolve_name(f"sessvar_cli.protocols.{RULES[name]}")(name, data)
    if not all("dev/for_probing" in fold.entries for fold in lists.by_fold().values()):
        raise UserError(f"{data} holds too little of {name} to test on. Complete the copy.")
    return lists
