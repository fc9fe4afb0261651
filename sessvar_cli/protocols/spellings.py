"""Finding a sample or a template among the ids that another tool wrote."""

from collections.abc import Iterable
from urllib.parse import unquote

from sessvar_cli.protocols.locating import fold, without_suffix


class Spellings:
    """An exact id wins. Otherwise letter case, a file's extension, slashes and percent-encoding do not matter."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._exact = {id: number for number, id in enumerate(ids)}
        self._loose: dict[str, list[str]] = {}
        for id in self._exact:
            self._loose.setdefault(_plain(id), []).append(id)

    def find(self, *names: str) -> int | None:
        """The number of the first of the names that is here. ValueError if it could be several."""
        for name in names:
            found = [name] if name in self._exact else self._loose.get(_plain(name), [])
            if len(found) > 1:
                raise ValueError(f"'{name}' could be {' or '.join(map(repr, found))}")
            if found:
                return self._exact[found[0]]
        return None


def _plain(id: str) -> str:
    return fold(without_suffix(unquote(id).replace("\\", "/").removeprefix("./")))
