"""Kaldi data folders."""

import os
from pathlib import Path
from typing import NamedTuple

from sessvar_cli.errors import Problems, UserError
from sessvar_cli.formats import delimited
from sessvar_cli.protocols.lists import Entry


class Line(NamedTuple):
    origin: str
    value: str


def read_folder(folder: Path) -> tuple[Path, list[Entry]]:
    """The common folder of the recordings in wav.scp, and each of them with its speaker from utt2spk."""
    if (folder / "segments").exists():
        raise UserError(
            f"{folder} has a segments file, which sessvar does not read. Cut the segments into files first."
        )
    speakers = read_table(folder / "utt2spk")
    recordings = read_table(folder / "wav.scp")
    roots = [Path.cwd(), folder.resolve(), *folder.resolve().parents]
    problems = []
    found = {}
    for utterance, (origin, source) in recordings.items():
        if source.endswith("|") or source.startswith("|"):
            problems.append(
                f"{origin}: this is a command, and sessvar runs none. Write its output to a file and list that."
            )
        elif not (path := next((root / source for root in roots if (root / source).is_file()), None)):
            problems.append(f"{origin}: {source} does not exist. Correct the path.")
        elif utterance not in speakers:
            problems.append(f"{origin}: utt2spk has no speaker for {utterance}. Add one.")
        else:
            found[utterance] = Path(os.path.normpath(path))
    problems += [
        f"{origin}: wav.scp has no recording for {name}."
        for name, (origin, _) in speakers.items()
        if name not in recordings
    ]
    if problems or not found:
        raise Problems(problems or [f"{folder / 'wav.scp'} is empty."])
    data = Path(os.path.commonpath([path.parent for path in found.values()]))
    return data, [
        Entry(path.relative_to(data).as_posix(), speakers[name].value, key=name, origin=recordings[name].origin)
        for name, path in found.items()
    ]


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
