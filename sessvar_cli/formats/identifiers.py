"""People's ids are text. Two that look alike may be one person, which would turn genuine trials into impostors'."""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator

WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")
INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def near_twins(*columns: Iterable[str], literal: Container[str] = ()) -> Iterator[tuple[str, str]]:
    """Ids that may be one person spelt in two ways, each with the question to ask.

    Give the ids of each list or column apart, such as the models' and the probes'. A spreadsheet strips the zeros
    of a whole column, so 007 and 7 are two people if they stand side by side in several columns and nowhere alone,
    or if both are `literal`: the names of folders, which no spreadsheet has touched.
    """
    places: dict[str, set[int]] = {}
    for place, column in enumerate(columns):
        for person in column:
            places.setdefault(person, set()).add(place)
    spellings: dict[str, str] = {}
    numbers: dict[str, str] = {}
    for person in places:
        plain = _plain(person)
        if (first := spellings.setdefault(plain, person)) != person:
            yield person, f"is {person!r} the same person as {first!r}? Spell them alike, or clearly apart."
        elif (number := WHOLE_NUMBER.fullmatch(plain)) and (first := numbers.setdefault(number[1], person)) != person:
            side_by_side = len(places[person]) > 1 and places[person] == places[first]
            if not (side_by_side or (person in literal and first in literal)):
                cure = "A spreadsheet may have changed the zeros. Spell them alike, or clearly apart."
                yield person, f"is {person!r} the same person as {first!r}? {cure}"


def canonical(text: str) -> str:
    """Equal for all texts that may be spellings of one."""
    plain = _plain(text)
    return number[1] if (number := WHOLE_NUMBER.fullmatch(plain)) else plain


def _plain(person: str) -> str:
    """Without differences of case, accents' composition, kinds of space, invisible marks and a final full stop."""
    text = unicodedata.normalize("NFKC", person).translate(INVISIBLE).casefold()
    return " ".join(text.split()).rstrip(".")
