import io
import json

import numpy as np
import pytest
from conftest import sessvar
from scipy.signal import chirp, lfilter

from sessvar_cli.frontend import acoustics, filterbanks, tones
from sessvar_cli.modalities.speech import audio
from sessvar_cli.protocols import databases

soundfile = pytest.importorskip("soundfile")
UNCOMPRESSED = ("WAV", "NIST", "AIFF", "AU", "W64", "RF64", "VOC")
SMALL = ("--set", "ubm.components=4", "--set", "audio.mean_norm=false", "--set", "isv.n_x=2", "--system", "isv")
SMALL += ("--set", "augment.copies=0")


def voice(speaker, take, seconds=0.5):
    """Noise through a filter that belongs to the speaker."""
    noise = np.random.default_rng([speaker, take]).normal(size=int(16000 * seconds))
    return (0.02 * lfilter(np.random.default_rng(speaker).normal(size=12), 1, noise)).astype(np.float32)


def encoded(wave, rate=16000, form="WAV", **options):
    soundfile.write(buffer := io.BytesIO(), wave, rate, format=form, **options)
    return buffer.getvalue()


def streamed(wave, form, size=0):
    """As a writer leaves it that cannot go back to the header."""
    data = bytearray(encoded(wave, form=form))
    if form == "FLAC":
        data[21] &= 0xF0
        data[22:42] = bytes(20)
    else:
        data[4:8] = data[40:44] = size.to_bytes(4, "little")
    return bytes(data)


def decode(data):
    return audio.decode(data).at(16000).wave


def save(path, wave):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, 16000)


@pytest.mark.parametrize("kind", ["Fbank", "Mfcc"])
def test_features_match_kaldi(kind):
    knf = pytest.importorskip("kaldi_native_fbank")
    options, wave = getattr(knf, f"{kind}Options")(), voice(0, 0, 3) + 0.01
    options.frame_opts.dither, options.mel_opts.num_bins, options.use_energy = 0, 64, False
    ours = filterbanks.filterbanks(wave, 64)[0]
    if kind == "Mfcc":
        options.num_ceps, ours = 20, filterbanks.cepstra(ours, 20)
    computer = getattr(knf, f"Online{kind}")(options)
    computer.accept_waveform(16000, (32768 * wave).tolist())
    np.testing.assert_allclose(ours, [computer.get_frame(i) for i in range(computer.num_frames_ready)], atol=5e-3)


def test_deltas_of_a_parabola():
    time = np.arange(20.0)[:, None]
    np.testing.assert_allclose(
        filterbanks.with_deltas(time**2)[4:-4], np.hstack([time**2, 2 * time, 2 + 0 * time])[4:-4]
    )


@pytest.mark.parametrize("gain", [1, 0.01])
def test_voice_detection_at_any_level_despite_a_click(rng, gain):
    wave = 1e-4 * rng.standard_normal(48000, np.float32)
    wave[16000:24000] += voice(0, 0) / 10
    wave[40000] = 1
    voiced = filterbanks.voiced(filterbanks.filterbanks(gain * wave, 24)[1])
    assert voiced[100:148].all()
    assert not voiced[:90].any()
    assert not voiced[160:240].any()


@pytest.mark.parametrize(
    ("rate", "channels", "form"),
    [(8000, 1, "WAV"), (44100, 2, "FLAC"), (48000, 6, "WAV"), (22050, 2, "OGG"), (44100, 2, "MP3")]
    + [(8000, 2, form) for form in ("NIST", "AIFF", "AU", "CAF", "W64", "RF64", "VOC")],
)
def test_any_rate_channels_and_format(rate, channels, form):
    def tone(rate):
        return 0.3 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    wave = decode(encoded(np.tile(tone(rate)[:, None], channels), rate, form))
    np.testing.assert_allclose(wave[500:-500], tone(16000)[500:-500], atol=0.03 if form in ("OGG", "MP3") else 1e-3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a sound WAV"),
        (b"\0\0\0\x1cftypM4A " + bytes(999), "ffmpeg -i"),
        (b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\n", "sph2pipe -f"),
        (encoded(np.zeros(0)), "lasts 0.00 s"),
        (encoded(voice(0, 0, 0.02)), "lasts 0.02 s"),
        (encoded(np.full(16000, 0.5)), "silent"),
        (encoded(np.full(16000, np.nan), subtype="FLOAT"), "not finite"),
        (encoded(np.zeros(8000), rate=1), "two hours"),
        (encoded(voice(0, 0, 3), form="FLAC")[:30000], "not a sound|cut short"),
        (encoded(voice(0, 0, 6), form="OGG")[:20000], "cut short"),
        (encoded(voice(0, 0, 3), form="MP3")[:5000], "cut short"),
        (streamed(voice(0, 0, 3), "FLAC")[:30000], "not a sound|cut short"),
        *((encoded(voice(0, 0, 3), form=form)[:30000], "cut short") for form in UNCOMPRESSED),
        (encoded(np.tile(voice(0, 0, 1)[:, None], 2), form="NIST")[:40000], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_recordings(data, message):
    with pytest.raises(ValueError, match=message):
        decode(data)


@pytest.mark.parametrize(("form", "size"), [("FLAC", 0), ("WAV", 0), ("WAV", 0x7FFFF000), ("WAV", 0xFFFFFFFF)])
def test_streamed_recordings_are_whole(form, size):
    wave = voice(0, 0, 2)
    np.testing.assert_array_equal(decode(streamed(wave, form, size)), decode(encoded(wave, form=form)))


@pytest.mark.parametrize("form", ["MP3", "FLAC", "OGG"])
def test_blocks_join_without_a_seam(form, monkeypatch):
    data = encoded(voice(0, 0, 2), 22050, form)
    whole = decode(data)
    monkeypatch.setattr(audio, "BLOCK", 5000)
    np.testing.assert_allclose(decode(data), whole, atol=1e-6)


def without_first_frame(mp3):
    """The first frame is the one that states the length."""
    return mp3[mp3.index(mp3[:2], 100) :]


@pytest.mark.parametrize("rate", [16000, 44100])
def test_an_mp3_of_constant_bit_rate_needs_no_stated_length(rate):
    data = encoded(voice(0, 0, 3), rate, "MP3", bitrate_mode="CONSTANT", compression_level=0.5)
    assert len(decode(without_first_frame(data))) >= len(decode(data))


def test_an_mp3_whose_end_is_out_of_reach_is_refused():
    with pytest.raises(ValueError, match="header gives no length"):
        decode(without_first_frame(encoded(voice(0, 0, 6), form="MP3")))


def test_arrays_are_recordings():
    data = encoded(voice(0, 0))
    for kind in ("int16", "float32", "float64"):
        samples = soundfile.read(io.BytesIO(data), dtype=kind)[0]
        for array in (samples, np.column_stack([samples, samples])):
            np.testing.assert_array_equal(audio.from_array(array).wave, decode(data), strict=True)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (voice(0, 0)[None], "shape"),
        (voice(0, 0)[:100], "lasts 0.01 s"),
        (voice(0, 0) * 2**15, "scale them"),
        ((voice(0, 0) * 2**15).astype(int), "not int16"),
        (voice(0, 0) * np.nan, "not finite"),
        (voice(0, 0) * 0, "silent"),
    ],
)
def test_arrays_that_are_no_recordings(samples, message):
    with pytest.raises(ValueError, match=message):
        audio.from_array(samples)


def test_noise_has_the_asked_level_and_reverberation_a_tail(rng):
    wave = np.append(voice(0, 0), np.zeros(8000, np.float32))
    assert np.std(acoustics.noisy(wave, 16000, 20, rng) - wave) == pytest.approx(wave.std() / 10, rel=1e-3)
    echo = acoustics.reverberant(wave, 16000, 0.3, rng)
    assert echo[8000:8800].std() > 10 * echo[12000:12800].std() > 0


@pytest.fixture
def recordings(tmp_path):
    for speaker in range(12):
        for take in range(4):
            save(tmp_path / f"audio/s{speaker}/{take}.{('wav', 'flac')[take % 2]}", voice(speaker, take))
    return tmp_path / "audio"


def test_from_folders_of_audio_to_a_result_with_degraded_probes(recordings, tmp_path):
    sessvar("init", recordings, "-o", tmp_path / "a")
    clean = json.loads(sessvar("run", tmp_path / "a/config.yaml", *SMALL, "--json").stdout)[0]
    noisy = sessvar("run", tmp_path / "a/config.yaml", *SMALL, "--set", "degrade.snr=-10", "--json")
    assert clean["dev_eer"] < 10
    assert json.loads(noisy.stdout)[0]["threshold"] != clean["threshold"]
    assert "train" not in noisy.stderr


def test_kaldi_folders_and_their_commands(recordings, tmp_path):
    paths, folder = (
        {f"{path.parent.name}-{path.stem}": path for path in recordings.glob("*/*")},
        tmp_path / "data/all",
    )
    folder.mkdir(parents=True)
    (folder / "utt2spk").write_text("".join(f"{name} {path.parent.name}\n" for name, path in paths.items()))
    (folder / "wav.scp").write_text("".join(f"{name} {path.relative_to(tmp_path)}\n" for name, path in paths.items()))
    sessvar("init", folder, "-o", tmp_path / "a")
    assert "No problems" in sessvar("check", tmp_path / "a/config.yaml", *SMALL).stdout
    (folder / "wav.scp").write_text(f"s0-0 touch {tmp_path}/ran |\n")
    assert "wav.scp:1: this is a command" in sessvar("init", folder, "-o", tmp_path / "b", fails=True).stderr
    assert not (tmp_path / "ran").exists()


def test_voxceleb_scores_exactly_the_official_trials(tmp_path):
    for speaker in range(14):
        for take in range(4):
            save(tmp_path / f"wav/id{speaker:05}/video{take}/00001.wav", voice(speaker, take))
    trials = [(a, b) for a in (0, 1, 2) for b in (0, 1, 2)]
    (tmp_path / "veri_test2.txt").write_text(
        "".join(f"{int(a == b)} id{a:05}/video0/00001.wav id{b:05}/video1/00001.wav\n" for a, b in trials)
    )
    row = json.loads(
        sessvar("run", "voxceleb1", "--data", tmp_path, "--work", tmp_path / "work", *SMALL, "--json").stdout
    )[-1]
    assert (row["eval_genuine"], row["eval_impostor"]) == (3, 6)


@pytest.mark.parametrize(("name", "limit"), [("an4", 8), ("speech-commands", 8)])
def test_real_speech(shared, tmp_path, name, limit):
    result = sessvar("run", name, "--data", shared / "data" / name, "--work", tmp_path, "--system", "gmm", "--json")
    assert json.loads(result.stdout)[-1]["eval_hter"] < limit
    for pair in databases.generate(name, shared / "data" / name).pairs.get("dev", []):
        assert pair.model.rpartition("-")[2] == pair.probe.partition("/")[0]


def test_a_missing_extra_says_what_to_install(recordings, tmp_path, monkeypatch):
    sessvar("init", recordings, "-o", tmp_path / "a")
    for module, extra in (("soundfile", "audio"), ("torch", "deep")):
        monkeypatch.setattr(
            "sessvar_cli.errors.find_spec", lambda name, absent=module: None if name == absent else True
        )
        assert f"pip install '.[{extra}]'" in sessvar("train-net", tmp_path / "a/config.yaml", fails=True).stderr


def test_a_long_recording_is_decoded_and_framed_in_pieces_without_seams():
    wave = voice(0, 0, 150)
    decoded = decode(encoded(wave, subtype="FLOAT"))
    whole, part = (filterbanks.filterbanks(samples, 24)[0] for samples in (decoded, wave[160 * 7000 : 160 * 7500]))
    np.testing.assert_allclose(whole[7000 : 7000 + len(part)], part, atol=1e-3)


def sines(*frequencies, seconds=1.0):
    time = np.arange(int(16000 * seconds)) / 16000
    return sum(0.2 * np.sin(2 * np.pi * frequency * time) for frequency in frequencies).astype(np.float32)


TONES = {
    "ring": sines(440, 480),
    "beep": sines(697, 1209, seconds=0.1),
    "buzzer": np.sign(sines(330)) / 4,
    "sweep": chirp(np.arange(16000) / 16000, 300, 1, 1100).astype(np.float32) / 4,
    "in noise": sines(425) + 0.008 * np.random.default_rng(0).standard_normal(16000, np.float32),
    "long": sines(1000, seconds=20),
}


@pytest.mark.parametrize("name", TONES)
@pytest.mark.parametrize("start", [0, 7777, 16000])
def test_tones_are_cut_wherever_they_lie(name, start):
    speech = voice(0, 0, 1)
    tonal = tones.tonal(np.insert(speech, start, TONES[name]))
    assert tonal[start : start + len(TONES[name])].all()
    assert tonal.sum() < len(TONES[name]) + 0.2 * 16000
    assert audio.from_array(speech).without_tones().wave.tobytes() == speech.tobytes()


def test_an_experiment_names_a_recording_of_tones_unless_told_to_keep_them(recordings, tmp_path):
    sessvar("init", recordings, "-o", tmp_path / "a")
    for take in ("0.wav", "1.flac", "2.wav", "3.flac"):
        save(recordings / "s0" / take, np.append(sines(440, 480 + int(take[0])), np.zeros(8000)))
    run = ("run", tmp_path / "a/config.yaml", *SMALL)
    assert "s0/0.wav: it holds only tones" in sessvar(*run, fails=True).stderr
    sessvar(*run, "--set", "audio.drop_tones=false")


def test_real_speech_is_not_taken_for_tones(shared):
    files = sorted((shared / "data/an4").rglob("*.flac"))[::10]
    assert np.concatenate([tones.tonal(decode(file.read_bytes())) for file in files]).mean() < 0.001
