"""Finding the file that a list means, whatever its letter case, accents or extension."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from sessvar_cli.errors import UserError

SUFFIXES = {
    "face": (".jpg", ".jpeg", ".png", ".pgm", ".ppm", ".pnm", ".bmp", ".tif", ".tiff", ".gif"),
    "speech": (".wav", ".flac", ".ogg", ".oga", ".opus", ".sph"),
    "features": (".npy", ".h5", ".hdf5"),
}


class Locator:
    """Lists each folder once. An exact name always wins over a loose one."""

    def __init__(self, root: Path, suffixes: Collection[str]) -> None:
        self.root, self.suffixes = str(root), suffixes
        self._listings: dict[str, tuple[set[str], dict[str, list[str]]]] = {}
        self._folders: dict[str, str | None] = {"": self.root, "/": "/"}

    def find(self, listed: str) -> str | None:
        """The file's path; None if there is none, and LookupError if several fit."""
        parent, name = os.path.split(listed)
        folder = self._folder(parent)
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
        if folder not in self._listings:
            self._listings[folder] = self._list(folder)
        exact, loose = self._listings[folder]
        name += "/" * is_folder
        found = [name] if name in exact else loose.get(fold(name), [])
        if len(found) > 1:
            found = [other for other in found if other.rpartition(".")[0] == name] or found
        if len(found) > 1:
            raise LookupError(f"could be {' or '.join(sorted(found))}")
        return f"{folder}/{found[0].rstrip('/')}" if found else None

    def _list(self, folder: str) -> tuple[set[str], dict[str, list[str]]]:
        names = {entry.name + "/" * entry.is_dir() for entry in os.scandir(folder) if entry.is_dir() or entry.is_file()}
        loose: dict[str, list[str]] = {}
        for name in names:
            stem, dot, suffix = (folded := fold(name)).rpartition(".")
            for spelling in (folded, stem) if dot + suffix in self.suffixes else (folded,):
                loose.setdefault(spelling, []).append(name)
        return names, loose


def fold(text: str) -> str:
    """Equal for texts that differ only in letter case or in how their accents are composed."""
    return unicodedata.normalize("NFC", text).casefold()


def without_suffix(listed: str) -> str:
    stem, dot, suffix = listed.rpartition(".")
    return stem if any(dot + suffix.lower() in known for known in SUFFIXES.values()) else listed


def scan(root: Path, suffixes: Collection[str]) -> list[str]:
    """The relative paths of the files below the root that have one of the suffixes and are not hidden."""
    require_folder(root)
    return sorted(_scan(root, suffixes, frozenset()))


def require_folder(root: Path) -> None:
    if not root.is_dir():
        raise UserError(f"The data folder {root} does not exist. Check --data, or 'data' in the config.")


def _scan(folder: Path, suffixes: Collection[str], above: frozenset[Path]) -> Iterator[str]:
    if (real := folder.resolve()) in above:  # a link that leads back up
        return
    for entry in os.scandir(folder):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from (f"{entry.name}/{path}" for path in _scan(Path(entry), suffixes, above | {real}))
        elif "." + entry.name.rpartition(".")[2].lower() in suffixes:
            yield entry.name
