"""Kaldi data folders."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from sessvar_cli.errors import Problems, UserError, require
from sessvar_cli.formats import delimited
from sessvar_cli.protocols.lists import SESSION, Entry
from sessvar_cli.protocols.parts import LETTERS

SPH2PIPE = re.compile(r"\S*sph2pipe(?: +(?:-f +\w+|-p|-c +(?P<side>[12])))* +(?P<file>[^-\s]\S*) *\|")
SEGMENT = re.compile(r"(?P<recording>\S+)\s+(?P<start>\S+)\s+(?P<end>\S+)(?:\s+(?P<channel>[0-7]))?")
SIDES = {"A": "A", "1": "A", "B": "B", "2": "B"}


class Line(NamedTuple):
    origin: str
    value: str


class Audio(NamedTuple):
    """A recording, or an utterance in one."""

    origin: str
    path: Path
    columns: dict[str, str]  # those that select a part


def read_folder(folder: Path) -> tuple[Path, list[Entry]]:
    """The common folder of the recordings in wav.scp, and each utterance with its speaker from utt2spk."""
    speakers = read_table(folder / "utt2spk")
    problems: list[str] = []
    listing = folder / "wav.scp"
    utterances = _recordings(listing, problems)
    if (folder / "reco2file_and_channel").is_file() and not problems:
        _add_sides(utterances, folder / "reco2file_and_channel", problems)
    if (folder / "segments").is_file() and not problems:
        listing = folder / "segments"
        utterances = _segments(utterances, listing, problems)
    if problems or not utterances:
        raise Problems(problems or [f"{listing} is empty."])

    for name in utterances.keys() - speakers.keys():
        problems.append(f"{utterances[name].origin}: utt2spk has no speaker for {name}. Add one.")
    for name in speakers.keys() - utterances.keys():
        problems.append(f"{speakers[name].origin}: {listing.name} has no recording for {name}.")
    if problems:
        raise Problems(sorted(problems))
    data = Path(os.path.commonpath([one.path.parent for one in utterances.values()]))
    genders = read_table(folder / "spk2gender") if (folder / "spk2gender").is_file() else {}
    entries = []
    for name, one in utterances.items():
        path = one.path.relative_to(data).as_posix()
        speaker = speakers[name].value
        columns = one.columns | ({"gender": genders[speaker].value} if speaker in genders else {})
        entries.append(Entry(path, speaker, extra=columns, key=name, origin=one.origin))
    return data, entries


def read_table(path: Path) -> dict[str, Line]:
    """By each line's first word."""
    found: dict[str, Line] = {}
    with delimited.open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not (words := line.strip().split(maxsplit=1)):
                continue
            if len(words) < 2 or words[0] in found:
                raise UserError(
                    f"{path}:{number}: each line needs a new utterance id, then its value. Correct the line."
                )
            found[words[0]] = Line(f"{path}:{number}", words[1])
    return found


def _recordings(listing: Path, problems: list[str]) -> dict[str, Audio]:
    """No command is run. That of sph2pipe, which only picks a side of a file, is read for what it means."""
    folder = listing.parent.resolve()
    roots = [Path.cwd(), folder, *folder.parents]
    found = {}
    for name, (origin, source) in read_table(listing).items():
        columns = {}
        if command := SPH2PIPE.fullmatch(source):
            source = command["file"]
            columns = {"channel": SIDES[command["side"]]} if command["side"] else {}
        if source.endswith("|") or source.startswith("|"):
            problems.append(
                f"{origin}: this is a command, and sessvar runs none. Write its output to a file and list that."
            )
        elif path := next((root / source for root in roots if (root / source).is_file()), None):
            found[name] = Audio(origin, Path(os.path.normpath(path)), columns)
        else:
            problems.append(f"{origin}: {source} does not exist. Correct the path.")
    return found


def _add_sides(recordings: dict[str, Audio], listing: Path, problems: list[str]) -> None:
    """A file of one channel that only one recording uses is that side already."""
    uses = Counter(one.path for one in recordings.values())
    for name, (origin, value) in read_table(listing).items():
        side = SIDES.get(value.split()[-1].upper())
        if not side or len(value.split()) != 2:
            problems.append(f"{origin}: expected a recording, its file's name, and A or B. Correct the line.")
        elif (one := recordings.get(name)) and (uses[one.path] > 1 or _channels(one.path) > 1):
            one.columns.setdefault("channel", side)


def _channels(path: Path) -> int:
    require("soundfile", "audio")
    import soundfile

    try:
        with path.open("rb") as file:
            return soundfile.info(file).channels
    except soundfile.LibsndfileError:  # reported when it is decoded
        return 0


def _segments(recordings: dict[str, Audio], listing: Path, problems: list[str]) -> dict[str, Audio]:
    found = {}
    for name, (origin, value) in read_table(listing).items():
        if not (segment := SEGMENT.fullmatch(value)):
            problems.append(f"{origin}: expected an utterance, its recording, a start and an end. Correct the line.")
        elif whole := recordings.get(segment["recording"]):
            columns = {"channel": LETTERS[int(segment["channel"])]} if segment["channel"] else {}
            columns |= whole.columns | {"start": segment["start"], "end": segment["end"], SESSION: segment["recording"]}
            found[name] = Audio(origin, whole.path, columns)
        else:
            problems.append(f"{origin}: wav.scp has no recording {segment['recording']}. Add it.")
    return found
