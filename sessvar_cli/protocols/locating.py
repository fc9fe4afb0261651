"""Finding the file that a list means, whatever its letter case, accents or extension."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from urllib.parse import quote

from sessvar_cli import registry
from sessvar_cli.errors import UserError

UNWRITABLE = re.compile(r"[\\\udc80-\udcff]|^\s")  # in a name: a backslash, a byte that is not UTF-8, a leading space


class Locator:
    """Lists each folder once. An exact name always wins over a loose one."""

    def __init__(self, root: Path, suffixes: Collection[str]) -> None:
        self.root = str(root)
        self.suffixes = suffixes
        self._names = cache(_names_in)
        self._spellings = cache(self._loosely)
        self._folders: dict[str, str | None] = {"": self.root, "/": "/"}

    def find(self, listed: str) -> str | None:
        """The file's path; None if there is none, and LookupError if several fit."""
        parent, slash, name = listed.rpartition("/")
        folder = self._folder(parent or slash)
        return folder and self._match(folder, name, is_folder=False)

    def _folder(self, listed: str) -> str | None:
        if listed not in self._folders:
            parent, name = os.path.split(listed)
            folder = self._folder(parent) if parent != listed else "/"
            if folder and name not in ("", ".", ".."):
                self._folders[listed] = self._match(folder, name, is_folder=True)
            else:
                self._folders[listed] = folder and f"{folder}/{name}"
        return self._folders[listed]

    def _match(self, folder: str, name: str, is_folder: bool) -> str | None:
        name += "/" * is_folder
        found = [name] if name in self._names(folder) else self._spellings(folder).get(fold(name), [])
        if len(found) > 1:
            found = [other for other in found if other.rpartition(".")[0] == name] or found
        if len(found) > 1:
            raise LookupError(f"could be {' or '.join(sorted(found))}")
        return f"{folder}/{found[0].rstrip('/')}" if found else None

    def _loosely(self, folder: str) -> dict[str, list[str]]:
        loose: dict[str, list[str]] = {}
        for name in self._names(folder):
            stem, dot, suffix = (folded := fold(_writable(name))).rpartition(".")
            for spelling in (folded, stem) if dot + suffix in self.suffixes else (folded,):
                loose.setdefault(spelling, []).append(name)
        return loose


def _names_in(folder: str) -> set[str]:
    """A folder's name ends in a slash."""
    return {entry.name + "/" * entry.is_dir() for entry in os.scandir(folder) if entry.is_file() or entry.is_dir()}


def fold(text: str) -> str:
    """Equal for texts that differ only in letter case, no-break spaces, or how their accents are composed."""
    return unicodedata.normalize("NFC", text).casefold().replace("\N{NO-BREAK SPACE}", " ")


def suffix_of(listed: str) -> str:
    return "." + listed.rpartition(".")[2].lower() if "." in listed else ""


def without_suffix(listed: str) -> str:
    """Without the suffix of any modality."""
    return listed.rpartition(".")[0] if suffix_of(listed) in known_suffixes() else listed


@cache
def known_suffixes() -> frozenset[str]:
    return frozenset(suffix for modality in registry.modalities() for suffix in modality.suffixes)


def scan(root: Path, suffixes: Collection[str]) -> tuple[list[str], list[str]]:
    """The relative paths of the samples below the root, and of everything else: other files and empty folders.

    Hidden files are no samples. Paths are spelt so that a list can hold them, and a `Locator` find them.
    """
    require_folder(root)
    samples: list[str] = []
    others: list[str] = []
    for path in sorted(_walk(root, frozenset())):
        name = path.rpartition("/")[2]
        if not name.startswith("."):
            (samples if suffix_of(name) in suffixes else others).append(path)
        elif suffix_of(name) in suffixes and not name.startswith("._"):  # macOS leaves ._ files on other disks
            others.append(path)
    return samples, others


def require_folder(root: Path) -> None:
    if not root.is_dir():
        raise UserError(f"The data folder {root} does not exist. Check --data, or 'data' in the config.")


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[str]:
    if (real := folder.resolve()) in above:  # a link that leads back up
        return
    for entry in os.scandir(folder):
        name = _writable(entry.name)
        if not entry.is_dir():
            yield name
        elif not name.startswith("."):
            inside = list(_walk(Path(entry), above | {real})) or [""]
            yield from (f"{name}/{path}" for path in inside)


def _writable(name: str) -> str:
    """A name as a UTF-8 list can hold it: the Latin-1 café is caf%E9."""
    name = name.encode(errors="surrogateescape").decode(errors="surrogateescape")  # UTF-8 names in an ASCII locale
    return UNWRITABLE.sub(lambda match: quote(match[0], errors="surrogateescape"), name)
