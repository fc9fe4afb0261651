"""The protocols of known speech corpora, built from the names of their files."""

import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from sessvar_cli.errors import UserError
from sessvar_cli.formats import delimited
from sessvar_cli.protocols.lists import GROUPS, MODELS, PROBES, T_MODELS, TRAIN, Z_PROBES, Entry, Lists, Pair
from sessvar_cli.protocols.locating import SUFFIXES, scan, without_suffix

log = logging.getLogger(__name__)
DEAL = ("train", "dev", "train", "eval")
AN4_ENROLMENT = 3
VOXCELEB_LISTS = ("veri_test2.txt", "veri_test.txt", "voxceleb1_test_v2.txt", "voxceleb1_test.txt")
VOXCELEB_DEV_EVERY, VOXCELEB_COHORT = 30, 300


def _by_speaker(data: Path, pattern: str, example: str) -> dict[str, list[Entry]]:
    speakers = defaultdict(list)
    for path in scan(data, SUFFIXES["speech"]):
        if match := re.search(f"(?:^|/){pattern}$", without_suffix(path), re.IGNORECASE):
            extra = {name: value for name, value in match.groupdict().items() if name != "speaker"}
            speakers[match["speaker"]].append(Entry(path, match["speaker"], extra=extra, origin=str(data / path)))
    if not speakers:
        raise UserError(f"{data} holds no files like {example}. Check --data.")
    return dict(sorted(speakers.items()))


def an4(data: Path) -> Lists:
    """Text-independent. Speakers are dealt out in name order; the first three utterances enrol."""
    lists = Lists()
    speakers = _by_speaker(data, r"c?[ae]n\d+-(?P<speaker>(?P<sex>[fm])\w+)-b", "an4_clstk/fash/an251-fash-b.flac")
    for index, entries in enumerate(speakers.values()):
        for number, entry in enumerate(entries):
            part = DEAL[index % len(DEAL)]
            lists.add(TRAIN if part == "train" else f"{part}/{MODELS if number < AN4_ENROLMENT else PROBES}", entry)
    lists.take_cohorts_from_other_group()
    return lists


def speech_commands(data: Path) -> Lists:
    """Text-dependent. A speaker's first clip of a word enrols, and meets the later clips of that word."""
    lists = Lists()
    speakers = _by_speaker(data, r"(?P<word>[^/]+)/(?P<speaker>\w+)_nohash_\d+", "bed/004ae714_nohash_0.ogg")
    for speaker, entries in speakers.items():
        part = DEAL[zlib.crc32(speaker.encode()) % len(DEAL)]
        for word, clips in groupby(entries, lambda entry: entry.extra["word"]):
            first, *later = clips
            if part == "train":
                lists.entries.setdefault(TRAIN, []).extend([first, *later])
            elif later:
                lists.add(f"{part}/{MODELS}", first._replace(template=f"{speaker}-{word}"))
                lists.entries.setdefault(f"{part}/{PROBES}", []).extend(later)
    for group in GROUPS:
        models = defaultdict(list)
        for model in lists.entries.get(f"{group}/{MODELS}", []):
            models[model.extra["word"]].append(model.template)
        probes = lists.entries.get(f"{group}/{PROBES}", [])
        lists.pairs[group] = [Pair(model, probe.path) for probe in probes for model in models[probe.extra["word"]]]
    lists.take_cohorts_from_other_group()
    return lists


def voxceleb1(data: Path) -> Lists:
    """Eval is the official trial list. It has no dev, so every 30th other speaker is held out for one."""
    speakers = _by_speaker(data, r"(?P<speaker>[^/]+)/(?P<video>[^/]+)/\d+", "wav/id10270/x6uYqmx31kE/00001.wav")
    lists = _voxceleb_trials(data, [entry._replace(extra={}) for entries in speakers.values() for entry in entries])
    tested = {entry.subject for entries in lists.entries.values() for entry in entries}
    others = [entries for speaker, entries in speakers.items() if speaker not in tested]
    every = min(VOXCELEB_DEV_EVERY, max(2, len(others) // 4))
    for index, entries in enumerate(others):
        videos = [
            [entry._replace(extra={}) for entry in video] for _, video in groupby(entries, lambda e: e.extra["video"])
        ]
        if index % every == 0 and len(videos) > 1:
            half = len(videos) // 2
            lists.entries.setdefault(f"dev/{MODELS}", []).extend(
                v[0]._replace(template=v[0].path) for v in videos[:half]
            )
            lists.entries.setdefault(f"dev/{PROBES}", []).extend(
                entry for video in videos[half:] for entry in video[:5]
            )
            continue
        lists.entries.setdefault(TRAIN, []).extend(entry for video in videos for entry in video)
        if index % -(-len(others) // VOXCELEB_COHORT) == 0:
            lists.add(f"train/{T_MODELS}", videos[0][0])
            lists.add(f"train/{Z_PROBES}", videos[-1][-1])
    return lists


def _voxceleb_trials(data: Path, entries: list[Entry]) -> Lists:
    if not (path := next((data / name for name in VOXCELEB_LISTS if (data / name).is_file()), None)):
        raise UserError(f"{data} has no trial list. Put the official {VOXCELEB_LISTS[0]} there.")
    known = {"/".join(without_suffix(entry.path).split("/")[-3:]): entry for entry in entries}
    lists, trials = Lists(), dict[tuple[str, str], tuple[Entry, Entry]]()
    with delimited.open_text(path) as file:
        for number, cells in delimited.words(file):
            model, probe, *_ = *(known.get(without_suffix(cell)) for cell in cells[1:]), None, None
            if len(cells) != 3 or not (model and probe):
                lists.problems.append(f"{path}:{number}: expected a label and two recordings that are in {data}.")
            elif cells[0] != str(int(model.subject == probe.subject)):
                lists.problems.append(f"{path}:{number}: the label {cells[0]} contradicts the speakers' folders.")
            elif (model.path, probe.path) in trials:
                log.warning("%s:%d repeats a trial, which is counted once.", path, number)
            else:
                trials[model.path, probe.path] = model._replace(template=model.path), probe
    for role, side in ((MODELS, 0), (PROBES, 1)):
        lists.entries[f"eval/{role}"] = list({pair[side].path: pair[side] for pair in trials.values()}.values())
    lists.pairs["eval"] = [Pair(*names) for names in trials]
    return lists


RULES: dict[str, Callable[[Path], Lists]] = {"an4": an4, "speech-commands": speech_commands, "voxceleb1": voxceleb1}
