"""Recordings as the field has them: segments, channels, telephone speech, and further sessions made from them."""

import csv
import json

import numpy as np
import pytest
import soxr
from conftest import sessvar
from test_speech import encoded, soundfile, voice

import sessvar_cli
from sessvar_cli.config.speech_keys import Degrade
from sessvar_cli.errors import UserError
from sessvar_cli.frontend import filterbanks, sixteen_bits
from sessvar_cli.modalities.speech import audio, conditions
from sessvar_cli.protocols import copies, databases, kaldi, parts
from sessvar_cli.protocols.lists import Entry
from sessvar_cli.protocols.parts import MIXED, Part
from sessvar_cli.protocols.protocol import Sample
from sessvar_cli.stages.shards import signals_of
from sessvar_cli.workspace import files

PEOPLE = 12
TAKES = 4
SMALL = ("--system", "gmm", "--jobs", 1, "--set", "ubm.components=4", "--set", "audio.mean_norm=false")


def takes(speaker):
    return np.concatenate([voice(speaker, take) for take in range(TAKES)])


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def study(source, folder):
    sessvar("init", source, "-o", folder, "--jobs", 1)
    return folder / "config.yaml"


def rows(config, *options):
    return json.loads(sessvar("run", config, *SMALL, *options, "--json").stdout)


def signals(config):
    return [files.read(path)[1] for path in config.parent.glob("work/preprocess/*/*.h5")]


def waveforms(config):
    return sorted(wave.tobytes() for shard in signals(config) for wave in signals_of(shard))


@pytest.fixture
def calls(tmp_path):
    """A table of the turns in calls between two speakers."""
    table = [["path", "subject_id", "channel", "start", "end"]]
    for call in range(PEOPLE // 2):
        soundfile.write(tmp_path / f"{call}.wav", np.column_stack([takes(2 * call), takes(2 * call + 1)]), 16000)
        for side, letter in enumerate("AB"):
            table += [[f"{call}.wav", f"s{2 * call + side:02}", letter, k / 2, (k + 1) / 2] for k in range(TAKES)]
    return write_table(tmp_path / "calls.csv", table)


def cut_files(folder, rate_of=lambda speaker: 16000):
    for speaker in range(PEOPLE):
        (folder / f"s{speaker:02}").mkdir(parents=True)
        for take in range(TAKES):
            wave = soxr.resample(voice(speaker, take), 16000, rate := rate_of(speaker))
            soundfile.write(folder / f"s{speaker:02}/{take}.wav", wave, rate)
    return folder


def test_parts_give_the_signals_of_files_cut_beforehand_and_are_decoded_once(calls, tmp_path, monkeypatch):
    config = study(calls, tmp_path / "parts")
    beforehand = study(cut_files(tmp_path / "cut"), tmp_path / "whole")
    sessvar("preprocess", beforehand, *SMALL)
    decoded = []
    read = audio.read
    monkeypatch.setattr(audio, "read", lambda data: decoded.append(data) or read(data))
    monkeypatch.setattr("sessvar_cli.stages.shards.SHARD_SAMPLES", 2)
    monkeypatch.setattr("sessvar_cli.stages.shards.SHARD_BYTES", 1)
    sessvar("preprocess", config, *SMALL)
    assert 0 < max(map(decoded.count, decoded)) <= 2  # its two speakers may be in train and in test
    assert waveforms(config) == waveforms(beforehand)


def test_an_overlap_with_the_enrolment_is_a_leak_and_a_changed_part_is_redone(calls, tmp_path):
    config = study(calls, tmp_path / "a")
    before = rows(config)
    enrolling = config.parent / "protocol/dev/for_enrolling.csv"
    header, first, *rest = csv.reader(enrolling.read_text().splitlines())
    end = header.index("end")
    first[end] = float(first[end]) - 0.2
    write_table(enrolling, [header, first, *rest])
    assert rows(config)[0]["threshold"] != before[0]["threshold"]
    first[header.index("start")], first[end] = 0.2, 1.8
    write_table(enrolling, [header, first, *rest])
    assert "has the same content" in sessvar("check", config, *SMALL, fails=True).stderr


def test_parts_are_alike_exactly_where_they_overlap(rng):
    for _ in range(20):
        marks = [Part(start, start + rng.uniform(0.2, 3), rng.integers(-1, 2)) for start in rng.uniform(0, 20, 15)]
        samples = [Sample("ann", str(number), "", "a.wav", part) for number, part in enumerate(marks)]
        found = copies.find(samples, lambda _: "one file")
        for one in samples:
            alike = [other for other in samples if set(found.contents(one)) & set(found.contents(other))]
            assert alike == [other for other in samples if one.marks.overlaps(other.marks)]
            assert one in found.originals or all(other in found.originals for other in alike if other != one)


@pytest.mark.parametrize(
    ("written", "channels"),
    [("a B", [0, 1]), ("0 1", [0, 1]), ("1 2", [0, 1]), ("2.0 2.0", [1, 1]), ("left mix", [0, MIXED])],
)
def test_spellings_of_channels(written, channels, caplog):
    caplog.set_level("INFO", "sessvar_cli")
    entries = [Entry("a.wav", "ann", extra={"channel": one, "end": "1:01,5"}) for one in written.split()]
    assert [parts.part_of(one) for one in map(parts.interpreter(entries), entries)] == [
        Part(0, 61.5, c) for c in channels
    ]
    assert ("counted from" in caplog.text) == written[0].isdecimal()


@pytest.mark.parametrize("written", ["1", "phone"])
def test_a_channel_that_names_no_side_selects_nothing(written):
    entry = Entry("a.wav", "ann", extra={"channel": written})
    assert parts.part_of(parts.interpreter([entry])(entry)) is None


@pytest.mark.parametrize(
    ("part", "message"), [(Part(3, 4), "lasts only"), (Part(0, 500), "in seconds"), (Part(channel=1), "no channel B")]
)
def test_parts_that_a_recording_lacks(part, message):
    with pytest.raises(ValueError, match=message):
        audio.read(encoded(takes(0))).select(part)


def test_channels_are_mixed_only_if_they_hold_one_signal(rng):
    left = takes(0)
    for right in (left, 0.3 * left, 0 * left, np.roll(left, 9) + 0.002 * rng.standard_normal(len(left))):
        assert len(audio.from_array(np.column_stack([left, right])).wave) == len(left)
    for right in (takes(1), 0.2 * takes(1), -left, left[::-1]):
        with pytest.raises(ValueError, match="different signals"):
            audio.from_array(np.column_stack([left, right]))
    both = audio.read(encoded(np.column_stack([left, takes(1)]), subtype="FLOAT"))
    np.testing.assert_allclose(both.select(Part(channel=MIXED)).wave, (left + takes(1)) / 2, atol=1e-7)


def test_a_packed_model_refuses_a_whole_call_and_enrols_its_parts(calls, tmp_path):
    sessvar("pack", study(calls, tmp_path / "a"), *SMALL, "--set", "norm=none", "-o", tmp_path / "model.h5")
    model = sessvar_cli.load(tmp_path / "model.h5")
    with pytest.raises(UserError, match="different signals"):
        model.enroll(tmp_path / "0.wav")
    parts_of, files_of = (model.enroll_gallery(one) for one in (calls, cut_files(tmp_path / "cut")))
    assert model.identify(parts_of, voice(3, 9)) == model.identify(files_of, voice(3, 9))


def test_kaldi_segments_and_sides(calls, tmp_path):
    soundfile.write(tmp_path / "split.wav", takes(0), 16000)
    tables = {
        "wav.scp": "x-A 0.wav\nx-B 0.wav\ny /bin/sph2pipe -f wav -p -c 2 1.wav |\nz-B split.wav\n",
        "reco2file_and_channel": "x-A x A\nx-B x B\nz-B z B\n",
        "segments": "u1 x-A 0 0.5\nu2 x-B 0.5 -1\nu3 y 1 1.5\nu4 z-B 0 1\n",
        "spk2gender": "ann f\n",
        "utt2spk": "u1 ann\nu2 ben\nu3 cat\nu4 dan\n",
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    found = {entry.id: (entry.path, parts.part_of(entry)) for entry in kaldi.read_folder(tmp_path)[1]}
    assert found == {
        "u1": ("0.wav", Part(0, 0.5, 0)),
        "u2": ("0.wav", Part(0.5, np.inf, 1)),
        "u3": ("1.wav", Part(1, 1.5, 1)),
        "u4": ("split.wav", Part(0, 1)),
    }
    assert [entry.extra.get("gender") for entry in kaldi.read_folder(tmp_path)[1]] == ["f", None, None, None]
    assert [entry.extra["session"] for entry in kaldi.read_folder(tmp_path)[1]] == ["x-A", "x-B", "y", "z-B"]
    (tmp_path / "segments").write_text("u1 w 0 1\n")
    with pytest.raises(UserError, match=r"segments:1: wav.scp has no recording w"):
        kaldi.read_folder(tmp_path)


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        ({"start_time": "1.5", "end_time": "3"}, "start"),
        ({"begin": "0:01", "end": "3"}, "start"),
        ({"start_(s)": "1,5", "end_(s)": "3"}, "start"),
        ({"start": "1", "duration": "2"}, "end"),
        ({"start": "1", "stop": "2"}, "end"),
        ({"side": "b"}, "channel"),
        ({"duration": "2", "side": "plaintiff", "start_time": "morning"}, None),
        ({"start": "1", "end": "3", "duration": "2"}, None),
    ],
)
def test_a_column_that_was_meant_to_select_audio_is_no_condition(cells, meant):
    entry = Entry("a.wav", "ann", extra=cells)
    if meant:
        with pytest.raises(UserError, match=f"selects no audio.*give '{meant}'"):
            parts.interpreter([entry])
    else:
        assert parts.interpreter([entry])(entry) == entry


def test_telephone_speech_stays_at_8_khz_in_16_bits(tmp_path):
    config = study(cut_files(tmp_path / "audio", lambda _: 8000), tmp_path / "a")
    sessvar("pack", config, *SMALL, "-o", tmp_path / "model.h5")
    assert sum(shard["signals"].nbytes for shard in signals(config)) == PEOPLE * TAKES * 4000 * 2
    model = sessvar_cli.load(tmp_path / "model.h5")
    person = model.enroll(tmp_path / "audio/s00/0.wav")
    narrow = model.verify(person, tmp_path / "audio/s00/1.wav").score
    assert model.verify(person, voice(0, 1)).score == pytest.approx(narrow, rel=0.02)


def test_filterbanks_at_8_khz_match_kaldi():
    knf = pytest.importorskip("kaldi_native_fbank")
    options = knf.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.samp_freq = 8000
    options.mel_opts.num_bins = 64
    computer = knf.OnlineFbank(options)
    computer.accept_waveform(8000, (32768 * takes(0)).tolist())
    theirs = [computer.get_frame(i) for i in range(computer.num_frames_ready)]
    np.testing.assert_allclose(filterbanks.filterbanks(takes(0), 64, rate=8000)[0], theirs, atol=5e-3)


def test_check_names_mixed_bandwidths_whatever_the_rate_of_the_files(tmp_path):
    config = study(cut_files(tmp_path / "audio", lambda speaker: 16000 if speaker else 8000), tmp_path / "a")
    upsampled = soxr.resample(soxr.resample(voice(1, 0), 16000, 8000), 8000, 16000)
    soundfile.write(tmp_path / "audio/s01/0.wav", upsampled, 16000)
    said = sessvar("check", config, *SMALL).stderr
    assert "5 are of telephone bandwidth" in said
    assert "s01/0.wav" in said
    assert "audio.rate=8000" in said


def test_sixteen_bit_samples_lose_nothing_and_others_little(rng):
    whole = np.append(rng.integers(-(2**15), 2**15, 99), [-(2**15), 2**15 - 1]).astype(np.float32) / 2**15
    np.testing.assert_array_equal(sixteen_bits.rounded(whole), whole, strict=True)
    for gain in (1e-3, 1, 9):
        wave = gain * voice(0, 0)
        once = sixteen_bits.rounded(wave)
        np.testing.assert_allclose(once, wave, atol=np.abs(wave).max() / 2**14)
        np.testing.assert_array_equal(sixteen_bits.rounded(once), once)


def test_telephone_probes_hold_only_that_band(rng):
    heard = conditions.degraded(audio.from_array(takes(0)), Degrade(telephone=True), rng)
    power = np.abs(np.fft.rfft(heard.wave)) ** 2
    hertz = np.fft.rfftfreq(len(heard.wave), 1 / heard.rate)
    assert heard.rate == 8000
    assert power[hertz < 150].mean() < 1e-3 * power.mean()


@pytest.mark.parametrize("rate", [8000, 16000])
def test_augmentation_is_seeded_and_keyed_and_stores_no_signal(tmp_path, rate):
    config = study(cut_files(tmp_path / "audio", lambda _: rate), tmp_path / "a")

    def threshold(copies, *options):
        settings = ("--set", "isv.n_x=2", "--set", f"augment.copies={copies}")
        return rows(config, "--system", "isv", *settings, *options)[-2]["threshold"]

    plain = threshold(0)
    stored = len(signals(config))
    assert plain != threshold(3) == threshold(3, "--work", tmp_path / "again")
    assert len(signals(config)) == stored


def test_the_whole_recipe_runs_with_a_failure_to_acquire(tmp_path):
    config = study(cut_files(tmp_path / "audio"), tmp_path / "a")
    for path in tmp_path.glob("audio/*/3.wav"):
        path.write_bytes(path.name.encode())
    options = ("--jobs", 1, "--set", "skip_unreadable=true", "--set", "ubm.components=4", "--json")
    result = sessvar("run", config, *options)
    assert result.stderr.count("It is skipped") == PEOPLE
    assert np.isfinite(json.loads(result.stdout)[-1]["threshold"])


def test_pauses_are_cut_and_speech_is_kept(rng):
    wave = 1e-4 * rng.standard_normal(48000, np.float32)
    wave[16000:24000] += voice(0, 0)
    kept = filterbanks.without_pauses(wave)
    assert wave[16000:24000].tobytes() in kept.tobytes()
    assert len(kept) < 12000


@pytest.mark.parametrize("subsets", [("dev-clean", "test-other", "train-clean-100"), ("test-clean",) * 3])
def test_librispeech_probes_with_other_chapters(tmp_path, subsets):
    for speaker in range(10, 22):
        for chapter in range(1 if speaker < 13 else 2):
            folder = tmp_path / "LibriSpeech" / subsets[speaker % 3] / f"{speaker}/{chapter}"
            folder.mkdir(parents=True)
            for name in ("-0000.flac", "-0001.flac", ".trans.txt"):
                (folder / f"{speaker}-{chapter}{name}").touch()
    lists = databases.generate("librispeech", tmp_path).entries
    for group, subset in zip(("dev", "eval"), subsets, strict=False):
        assert [entry.extra["session"] for entry in lists[f"{group}/for_enrolling"]] == ["0"] * 3
        assert [entry.extra["session"] for entry in lists[f"{group}/for_probing"]] == ["1"] * 6
        assert all(subset in entry.path for entry in lists[f"{group}/for_probing"])
    assert len({entry.subject for entry in lists["train/for_background_model"]}) == (4 if len(set(subsets)) > 1 else 6)
