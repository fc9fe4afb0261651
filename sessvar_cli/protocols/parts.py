"""The part of a recording that a row selects with its columns `start`, `end` and `channel`."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from string import ascii_uppercase
from typing import NamedTuple

from sessvar_cli.errors import UserError
from sessvar_cli.formats import delimited
from sessvar_cli.protocols.lists import Entry

log = logging.getLogger(__name__)
UNSTATED = -1  # the channel of a recording that has one, or whose channels all hold the same signal
MIXED = -2  # the mean of the channels, however they differ
LETTERS = ascii_uppercase[:8]
CHANNELS = {letter: number for number, letter in enumerate(LETTERS)}
CHANNELS |= {"L": 0, "LEFT": 0, "R": 1, "RIGHT": 1, "MIX": MIXED}
OVERLAP = 0.1  # of the shorter part: neighbouring segments are often padded into each other by less
TIME = re.compile(r"-?[\d:.,]+")
TIME_COLUMN = re.compile(
    r"((seg|segment|utt|time|t)_?)?(start|begin|beg|onset|offset|(?P<end>end|stop))"
    r"_?[(\[]?(time|t|s|sec|secs|seconds|ms|sample|samples)?[)\]]?"
)
CHANNEL_COLUMN = re.compile(r"side|chan|ch|channel_?(id|no|number|index)")


class Part(NamedTuple):
    """The marks of a recording."""

    start: float = 0.0  # in seconds
    end: float = math.inf
    channel: int = UNSTATED  # from 0

    def __str__(self) -> str:
        channel = "" if self.channel == UNSTATED else "mix" if self.channel == MIXED else LETTERS[self.channel]
        end = "" if self.end == math.inf else f"{self.end:.10g}"
        return " ".join(filter(None, [channel, f"{self.start:.10g}-{end}" if self.start or end else ""]))

    def overlaps(self, other: "Part") -> bool:
        if self.channel != other.channel and min(self.channel, other.channel) >= 0:
            return False
        shared = min(self.end, other.end) - max(self.start, other.start)
        return shared >= OVERLAP * min(self.end - self.start, other.end - other.start)


def part_of(entry: Entry) -> Part | None:
    """Of a row that `interpreter` has passed; None for the whole recording. ValueError says what is wrong.

    A channel that is not the name of one, such as "phone", is only a condition.
    """
    start = _seconds(entry.extra.get("start", "0"))
    end = _seconds(entry.extra.get("end", "-1"))
    if end == -1:  # as in Kaldi
        end = math.inf
    if not 0 <= start < end:
        raise ValueError(f"it starts at {start:g} s and ends at {end:g} s; the start must lie from 0 to before the end")
    part = Part(start, end, _channel(entry.extra))
    return None if part == Part() else part


def interpreter(entries: Iterable[Entry]) -> Callable[[Entry], Entry]:
    """What makes each of these rows stand alone: its channel becomes a letter, and a part gets an id of its own.

    Channels count from 0 if any row says 0, and from 1 if any says more than 1. If all say 1, that selects nothing.
    """
    entries = list(entries)
    _refuse_near_misses(entries)
    numbers = {_number(entry) for entry in entries} - {None}
    first = 0 if 0 in numbers else 1
    if numbers - {1}:
        log.info("Channels are counted from %d: %d is A and %d is B.", first, first, first + 1)

    def lettered(entry: Entry) -> Entry:
        number = _number(entry)
        if number is None or numbers == {1} or number - first >= len(LETTERS):
            return entry
        return entry._replace(extra={**entry.extra, "channel": LETTERS[number - first]})

    parts = defaultdict(set)
    for entry in map(lettered, entries):
        parts[entry.path].add(_name(entry))

    def interpret(entry: Entry) -> Entry:
        entry = lettered(entry)
        if entry.key or len(parts[entry.path]) < 2 or not (name := _name(entry)):
            return entry
        return entry._replace(key=f"{entry.path}@{name.replace(' ', '@')}")

    return interpret


def _refuse_near_misses(entries: Iterable[Entry]) -> None:
    """A column that was meant to select audio must not pass for a condition, and leave the whole recording in use."""
    for columns, entry in {tuple(entry.extra): entry for entry in entries}.items():
        for column in columns:
            cell = entry.extra[column]
            timed = bool(TIME.fullmatch(cell))
            meant = None
            if timed and (match := TIME_COLUMN.fullmatch(column)):
                meant = "end" if match["end"] else "start"
            elif timed and column.startswith(("dur", "length")) and "start" in columns:
                meant = "end"
            elif CHANNEL_COLUMN.fullmatch(column) and (cell.upper() in CHANNELS or cell in ("0", "1", "2")):
                meant = "channel"
            if meant and meant not in columns:
                raise UserError(
                    f"{entry.origin}: the column '{column}' selects no audio. If it should, give '{meant}' in its place"
                    f"{'' if meant == 'channel' else ', in seconds'}. If it is a condition, name it unlike that."
                )


def _name(entry: Entry) -> str:
    try:
        return str(part_of(entry) or "")
    except ValueError:  # reported where the row is used
        return ""


def _number(entry: Entry) -> int | None:
    text = entry.extra.get("channel", "").removesuffix(".0")  # a column with blanks, as pandas writes it
    return int(text) if text.isdecimal() else None


def _channel(cells: Mapping[str, str]) -> int:
    return CHANNELS.get(cells.get("channel", "").upper(), UNSTATED)


def _seconds(text: str) -> float:
    """From seconds, m:s or h:m:s."""
    return sum(delimited.number(field) * 60**power for power, field in enumerate(reversed(text.split(":", 2))))
