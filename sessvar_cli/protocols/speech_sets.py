"""The protocols of known speech corpora, built from the names of their files."""

import logging
import math
import re
import zlib
from collections import defaultdict
from itertools import cycle, groupby
from pathlib import Path

from sessvar_cli import registry
from sessvar_cli.errors import UserError, some
from sessvar_cli.protocols.lists import GROUPS, MODELS, PROBES, T_MODELS, TRAIN, Z_PROBES, Entry, Lists, Pair
from sessvar_cli.protocols.locating import scan, without_suffix
from sessvar_cli.protocols.pairing import TrialProtocol
from sessvar_cli.protocols.splitting import by_subject, training

log = logging.getLogger(__name__)
DEAL = ("train", "dev", "train", "eval")
AN4_ENROLMENT = 3
AN4_RECORDINGS = 1078
SPEECH_COMMANDS_RECORDINGS = (64_721, 105_829)  # in its two versions
LIBRISPEECH_SETS = {"dev": "dev", "test": "eval", "train": "train"}
VOXCELEB_RECORDINGS = 153_516
VOXCELEB_LISTS = {  # each with its number of trials; the cleaned list comes first
    "voxceleb1": {
        "veri_test2.txt": 37_611,
        "veri_test.txt": 37_720,
        "voxceleb1_test_v2.txt": 37_720,
        "voxceleb1_test.txt": 37_720,
    },
    "voxceleb1-e": {"list_test_all2.txt": 579_818, "list_test_all.txt": 581_480},
    "voxceleb1-h": {"list_test_hard2.txt": 550_894, "list_test_hard.txt": 552_536},
}
VOXCELEB_DEV_EVERY = 30
VOXCELEB_COHORT = 300
VOXCELEB_PROBES = 5  # from each video


def an4(name: str, data: Path) -> Lists:
    """Text-independent. Speakers are dealt out in name order; the first three utterances enrol."""
    lists = Lists()
    speakers = _by_speaker(data, r"c?[ae]n\d+-(?P<speaker>(?P<sex>[fm])\w+)-b", "an4_clstk/fash/an251-fash-b.flac")
    _warn_unless_whole(name, data, speakers, AN4_RECORDINGS)
    for index, entries in enumerate(speakers.values()):
        part = DEAL[index % len(DEAL)]
        for number, entry in enumerate(entries):
            lists.add(TRAIN if part == "train" else f"{part}/{MODELS if number < AN4_ENROLMENT else PROBES}", entry)
    lists.take_cohorts_from_other_group()
    return lists


def speech_commands(name: str, data: Path) -> Lists:
    """Text-dependent. A speaker's first clip of a word enrols, and meets the later clips of that word."""
    lists = Lists()
    speakers = _by_speaker(data, r"(?P<word>[^/]+)/(?P<speaker>\w+)_nohash_\d+", "bed/004ae714_nohash_0.ogg")
    _warn_unless_whole(name, data, speakers, *SPEECH_COMMANDS_RECORDINGS)
    for speaker, entries in speakers.items():
        part = DEAL[zlib.crc32(speaker.encode()) % len(DEAL)]
        for word, clips in groupby(entries, lambda entry: entry.extra["word"]):
            first, *later = clips
            if part == "train":
                lists.add(TRAIN, first, *later)
            elif later:
                lists.add(f"{part}/{MODELS}", first._replace(template=f"{speaker}-{word}"))
                lists.add(f"{part}/{PROBES}", *later)
    for group in GROUPS:
        models = defaultdict(list)
        for model in lists.entries.get(f"{group}/{MODELS}", []):
            models[model.extra["word"]].append(model.template)
        probes = lists.entries.get(f"{group}/{PROBES}", [])
        lists.pairs[group] = [Pair(model, probe.path) for probe in probes for model in models[probe.extra["word"]]]
    lists.take_cohorts_from_other_group()
    return lists


def librispeech(name: str, data: Path) -> Lists:
    """A speaker's first utterance enrols, and those of the other chapters probe.

    Where the folders dev-*, test-* and train-* are all there, they are the three sets. Otherwise the speakers with
    several chapters are dealt out to dev, eval and train, and the rest train.
    """
    pattern = r"(?P<speaker>\d+)-(?P<session>\d+)-\d+"
    speakers = _by_speaker(data, pattern, "test-clean/1089/134686/1089-134686-0000.flac")
    subsets = {speaker: _librispeech_subset(entries[0].path) for speaker, entries in speakers.items()}
    official = set(subsets.values()) == set(LIBRISPEECH_SETS.values())
    turns = cycle(LIBRISPEECH_SETS.values())
    lists = Lists()
    train = []
    untested = []
    for speaker, entries in speakers.items():
        model = entries[0]
        probes = [entry for entry in entries if entry.extra["session"] != model.extra["session"]]
        part = subsets[speaker] if official else next(turns) if probes else "train"
        if part == "train":
            train.append(entries)
        elif probes:
            lists.add(f"{part}/{MODELS}", model)
            lists.add(f"{part}/{PROBES}", *probes)
        else:
            untested.append(speaker)
    if untested:
        log.info("These speakers of dev and test have one chapter, and are not used: %s.", some(untested))
    lists.entries |= training(train)
    return lists


def _librispeech_subset(path: str) -> str | None:
    match = re.search(r"(?:^|/)(dev|test|train)-(?:clean|other)", path)
    return LIBRISPEECH_SETS[match[1]] if match else None


def voxceleb1(name: str, data: Path) -> Lists:
    """Eval is an official trial list. It has no dev, so every 30th other speaker is held out for one."""
    official = VOXCELEB_LISTS[name]
    if not (path := next((data / file for file in official if (data / file).is_file()), None)):
        raise UserError(f"{data} has no trial list. Put the official {next(iter(official))} there.")
    speakers = _by_speaker(data, r"(?P<speaker>[^/]+)/[^/]+/\d+", "wav/id10270/x6uYqmx31kE/00001.wav")
    trials = TrialProtocol(path, [entry for entries in speakers.values() for entry in entries], people_known=True)
    _warn_unless_whole(name, data, speakers, VOXCELEB_RECORDINGS)
    count = len(trials.folds[0])
    if count != official[path.name]:
        log.warning(
            "%s has %s distinct trials, and the official list %s.", path, f"{count:,}", f"{official[path.name]:,}"
        )
    lists = _voxceleb_dev_and_train(list(by_subject(trials.others).values()))
    trials.add_to(lists, {entry.id: entry for entry in trials.listed})
    return lists


def _voxceleb_dev_and_train(speakers: list[list[Entry]]) -> Lists:
    lists = Lists()
    dev_every = min(VOXCELEB_DEV_EVERY, max(2, len(speakers) // 4))
    cohort_every = math.ceil(len(speakers) / VOXCELEB_COHORT)
    for index, entries in enumerate(speakers):
        videos = [list(video) for _, video in groupby(entries, lambda entry: entry.path.rpartition("/")[0])]
        if index % dev_every == 0 and len(videos) > 1:
            half = len(videos) // 2
            lists.add(f"dev/{MODELS}", *(first._replace(template=first.path) for first, *_ in videos[:half]))
            lists.add(f"dev/{PROBES}", *(entry for video in videos[half:] for entry in video[:VOXCELEB_PROBES]))
        else:
            lists.add(TRAIN, *entries)
            if index % cohort_every == 0:
                lists.add(f"train/{T_MODELS}", entries[0])
                lists.add(f"train/{Z_PROBES}", entries[-1])
    return lists


def _by_speaker(data: Path, pattern: str, example: str) -> dict[str, list[Entry]]:
    speakers = defaultdict(list)
    paths, _ = scan(data, registry.modality("speech").suffixes)
    for path in paths:
        if match := re.search(f"(?:^|/){pattern}$", without_suffix(path), re.IGNORECASE):
            extra = {name: value for name, value in match.groupdict().items() if name != "speaker"}
            speakers[match["speaker"]].append(Entry(path, match["speaker"], extra=extra, origin=str(data / path)))
    if not speakers:
        raise UserError(f"{data} holds no files like {example}. Check --data.")
    return dict(sorted(speakers.items()))


def _warn_unless_whole(name: str, data: Path, speakers: dict[str, list[Entry]], *sizes: int) -> None:
    if (found := sum(map(len, speakers.values()))) not in sizes:
        whole = " or ".join(f"{size:,}" for size in sizes)
        log.warning(
            "%s has %s recordings, and a whole %s has %s, so its rates will differ.", data, f"{found:,}", name, whole
        )
