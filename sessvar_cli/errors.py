"""Mistakes that a user can cure. The command line prints them without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec


class UserError(Exception):
    """One message that names the cause and the cure."""


class Problems(UserError):
    """Several independent faults in the input, reported together."""

    def __init__(self, problems: Iterable[str], cure: str = "") -> None:
        self.problems, self.cure = list(dict.fromkeys(problems)), cure
        super().__init__(self.problems, cure)

    @classmethod
    def together(cls, failures: Sequence["Problems"]) -> "Problems":
        """The faults of several tasks of one stage, which share their cure."""
        return cls((line for failure in failures for line in failure.problems), failures[0].cure)

    def __str__(self) -> str:
        lines = self.problems
        if len(lines) > 1:
            lines = [f"{len(lines)} problems:", *(f"  {line}" for line in lines)]
        return "\n".join([*lines, self.cure]).strip()


def suggest(word: str, valid: Iterable[str]) -> str:
    """The nearest valid name or, when none is near, all of them."""
    names = list(valid)
    near = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(names)}."


def require(module: str, extra: str) -> None:
    """Stop, saying what to install, unless an optional dependency is present."""
    if find_spec(module) is None:
        raise UserError(f"This needs the '{extra}' extra. In your sessvar checkout, run: pip install '.[{extra}]'")
