"""Mistakes that a user can cure. The command line prints them without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec

MAX_LINES = 20  # a longer list is abridged
MAX_KINDS = 20
MAX_NAMED = 10  # in one line
EXAMPLES = 3  # of each kind


class UserError(Exception):
    """One message that names the cause and the cure."""


class Changed(UserError):
    """A file is no longer as it was when its digest entered a key."""

    def __str__(self) -> str:
        return f"{self.args[0]} changed while sessvar was running. Run the command again."


class Problems(UserError):
    """Several independent faults in the input, reported together. `problems` has all; the message may abridge."""

    def __init__(self, problems: Iterable[str], cure: str = "") -> None:
        self.problems = list(dict.fromkeys(problems))
        self.cure = cure
        super().__init__(self.problems, cure)

    @classmethod
    def together(cls, failures: Sequence["Problems"]) -> "Problems":
        """The faults of several tasks of one stage, which share their cure."""
        return cls((line for failure in failures for line in failure.problems), failures[0].cure)

    def __str__(self) -> str:
        lines = self.problems
        if len(lines) > 1:
            lines = [f"{len(lines):,} problems:", *(f"  {line}" for line in abridged(lines))]
        return "\n".join([*lines, self.cure]).strip()


def abridged(lines: Sequence[str]) -> list[str]:
    """A short list whole; of a long one, a few messages of each kind and the number of the rest."""
    if len(lines) <= MAX_LINES:
        return list(lines)
    kinds: dict[frozenset[str], list[str]] = {}
    unsorted = 0
    for line in lines:
        words = _plain_words(line)
        kind = next((known for known in kinds if _alike(known, words)), words)
        if kind in kinds or len(kinds) < MAX_KINDS:
            kinds.setdefault(kind, []).append(line)
        else:
            unsorted += 1
    shown = []
    for alike in kinds.values():
        shown += alike[:EXAMPLES]
        if len(alike) > EXAMPLES:
            shown.append(f"... and {len(alike) - EXAMPLES:,} more like these.")
    if unsorted:
        shown.append(f"... and {unsorted:,} of other kinds.")
    return shown


def _plain_words(line: str) -> frozenset[str]:
    """Without the paths, numbers and quoted values, in which messages of one kind differ."""
    words = (word.rstrip(".,:;") for word in line.split())
    return frozenset(word for word in words if word.isalpha())


def _alike(these: frozenset[str], those: frozenset[str]) -> bool:
    """Equal, or long and different in only a word, such as a person's name."""
    different = len(these ^ those)
    return different <= 2 and 2 * different <= len(these & those)


def some(names: Sequence[str]) -> str:
    """The first few of a list that may be long."""
    more = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def suggest(word: str, valid: Iterable[str]) -> str:
    """The nearest valid name or, when none is near, all of them."""
    names = list(valid)
    near = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(names)}."


def require(module: str, extra: str) -> None:
    """Stop, saying what to install, unless an optional dependency is present."""
    if find_spec(module) is None:
        raise UserError(f"This needs the '{extra}' extra. In your sessvar checkout, run: pip install '.[{extra}]'")
