"""A recording as if it were made elsewhere: degraded probes, and further sessions for training."""

import io

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.config.speech_keys import Degrade
from sessvar_cli.frontend import acoustics
from sessvar_cli.modalities.speech.recording import NARROW, Recording

TELEPHONE_HZ = (300, 3400)


def degraded(recording: Recording, options: Degrade, rng: np.random.Generator) -> Recording:
    """A room, then its noise, then the line."""
    wave, rate = recording.wave, recording.rate
    if options.reverb:
        wave = acoustics.reverberant(wave, rate, options.reverb, rng)
    if options.snr is not None:
        wave = acoustics.noisy(wave, rate, options.snr, rng)
    recording = Recording(wave, rate)
    return _by_telephone(recording, "ULAW") if options.telephone else recording


def augmented(recording: Recording, copy: int, rng: np.random.Generator) -> Recording:
    """At the same rate. The copies, numbered from 0, take the kinds of change in turn."""
    kinds = (_other_microphone, _noisy_room, _other_line)
    return kinds[copy % len(kinds)](recording, rng).at(recording.rate)


def _other_microphone(recording: Recording, rng: np.random.Generator) -> Recording:
    wave, rate = recording.wave, recording.rate
    if rng.random() < 0.5:
        wave = acoustics.reverberant(wave, rate, rng.uniform(0.1, 0.5), rng, direct_db=rng.uniform(5, 20))
    wave = acoustics.noisy(wave, rate, rng.uniform(20, 45), rng, slope=rng.uniform(0, 2))
    return Recording(acoustics.equalised(wave, rate, gains_db=rng.normal(0, 4, 8)), rate)


def _noisy_room(recording: Recording, rng: np.random.Generator) -> Recording:
    wave, rate = recording.wave, recording.rate
    if rng.random() < 0.7:
        wave = acoustics.reverberant(wave, rate, rng.uniform(0.15, 0.8), rng, direct_db=rng.uniform(-3, 10))
    return Recording(acoustics.noisy(wave, rate, rng.uniform(5, 20), rng, slope=rng.uniform(0, 2)), rate)


def _other_line(recording: Recording, rng: np.random.Generator) -> Recording:
    if rng.random() < 0.5:
        return _by_telephone(recording, rng.choice(["ULAW", "GSM610"]))
    rate = recording.rate
    wave = acoustics.band_limited(recording.wave, rate, rng.uniform(50, 300), rng.uniform(3400, 0.47 * rate))
    return Recording(_coded(wave, rate, rng.choice(["ULAW", "IMA_ADPCM"])), rate)


def _by_telephone(recording: Recording, codec: str) -> Recording:
    wave = acoustics.band_limited(recording.at(NARROW).wave, NARROW, *TELEPHONE_HZ)
    return Recording(_coded(wave, NARROW, codec), NARROW)


def _coded(wave: Array, rate: int, codec: str) -> Array:
    """Through one of libsndfile's codecs, at a level that suits it."""
    import soundfile

    gain = 0.5 / np.abs(wave).max()
    stream = io.BytesIO()
    soundfile.write(stream, wave * gain, rate, codec, format="WAV")
    stream.seek(0)
    return soundfile.read(stream, len(wave), dtype="float32")[0] / gain
