"""Finding a sample or a template among the ids that another tool wrote."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from sessvar_cli.protocols.locating import fold, without_suffix

ABSOLUTE = re.compile(r"([a-z]:)?/")


class Spellings:
    """An exact id wins. Otherwise letter case, a file's extension, slashes and percent-encoding do not matter.

    An id that is an absolute path is also found by its end.
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self._exact = {id: number for number, id in enumerate(ids)}
        self._loose: dict[str, list[str]] = {}
        self._endings: dict[str, list[str]] = {}
        for id in self._exact:
            plain = _plain(id)
            self._loose.setdefault(plain, []).append(id)
            for slash in re.finditer("/", plain) if ABSOLUTE.match(plain) else ():
                self._endings.setdefault(plain[slash.end() :], []).append(id)

    def find(self, *names: str) -> int | None:
        """The number of the first of the names that is here. ValueError if it could be several."""
        for name in names:
            found = self._like(name) or self._like(without_suffix(name))  # as a.jpg for a.jpg.npy
            if len(found) > 1:
                raise ValueError(f"'{name}' could be {' or '.join(map(repr, found))}")
            if found:
                return self._exact[found[0]]
        return None

    def _like(self, name: str) -> list[str]:
        if name in self._exact:
            return [name]
        plain = _plain(name)
        is_path = "/" in plain or without_suffix(name) != name  # the person 1 is not the file /faces/s7/1.pgm
        return self._loose.get(plain) or (self._endings.get(plain, []) if is_path else [])


def _plain(id: str) -> str:
    return fold(without_suffix(unquote(id).replace("\\", "/").removeprefix("./")))
