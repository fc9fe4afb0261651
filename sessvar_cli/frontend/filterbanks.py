"""Log filterbanks and MFCCs as Kaldi defines them, and energy-based voice detection."""

from functools import cache

import numpy as np
import scipy  # its fft loads on first use
from numpy.lib.stride_tricks import sliding_window_view

from sessvar_cli.arrays import Array

RATE, WINDOW, SHIFT, FFT_SIZE = 16000, 400, 160, 512  # 25 ms frames, every 10 ms
PREEMPHASIS, LOWEST_HZ, LIFTER = 0.97, 20.0, 22
FULL_SCALE = 32768  # Kaldi works on the scale of 16-bit samples
FLOOR = np.finfo(np.float32).eps
CHUNK = 256  # frames at once, which stay in the cache


def filterbanks(wave: Array, bands: int, window: str = "povey") -> tuple[Array, Array]:
    """Log mel energies (T, bands) of a 16 kHz waveform in [-1, 1], and each frame's energy in dB (T,)."""
    frames = sliding_window_view(np.asarray(wave, np.float32), WINDOW)[::SHIFT]
    mel, energy = np.empty((len(frames), bands), np.float32), np.empty(len(frames), np.float32)
    padded = np.zeros((min(CHUNK, len(frames)), FFT_SIZE), np.float32)
    for start in range(0, len(frames), CHUNK):
        rows = slice(start, start + CHUNK)
        centred = frames[rows] - frames[rows].mean(1, keepdims=True)
        energy[rows] = np.vecdot(centred, centred)
        shaped = padded[: len(centred), :WINDOW]
        shaped[:, 0] = centred[:, 0] * ((1 - PREEMPHASIS) * _window(window)[0])
        shaped[:, 1:] = (centred[:, 1:] - np.float32(PREEMPHASIS) * centred[:, :-1]) * _window(window)[1:]
        parts = scipy.fft.rfft(padded[: len(centred)]).view(np.float32)
        mel[rows] = np.square(parts, out=parts) @ _mel_filters(bands)
    return np.log(np.maximum(mel, FLOOR, out=mel), out=mel), 10 * np.log10(energy / WINDOW + 1e-12)


def cepstra(log_mel: Array, count: int) -> Array:
    """The first MFCCs, liftered, (T, count)."""
    lifter = 1 + LIFTER / 2 * np.sin(np.pi * np.arange(count) / LIFTER)
    return scipy.fft.dct(log_mel, norm="ortho")[:, :count] * lifter.astype(np.float32)


def with_deltas(features: Array) -> Array:
    """Beside their first and second differences over two frames each way, (T, 3M). The ends repeat."""
    padded = np.pad(features, [(4, 4), (0, 0)], mode="edge")
    first = _slope(padded)
    return np.hstack([features, first[2:-2], _slope(first)])


def voiced(energy: Array) -> Array:
    """Which frames are within 40 dB of the speech, and well above the background, with 30 ms around them.

    The speech's level is the loudest that lasts, so that a click does not set it.
    """
    speech = np.median(sliding_window_view(np.pad(energy, 5, mode="edge"), 11), axis=1).max()
    background = min(speech, np.quantile(energy, 0.1))
    loud = energy >= max(speech - 40, background + 0.25 * (speech - background))
    return sliding_window_view(np.pad(loud, 3), 7).max(1)


def degrade(wave: Array, snr: float | None, reverb: float | None, rng: np.random.Generator) -> Array:
    """Add synthetic reverberation that decays 60 dB in `reverb` seconds, then pink noise `snr` dB down."""
    level = wave.std()
    if reverb:
        tail = rng.standard_normal(length := int(reverb * RATE) + 2) * 10 ** (-3 * np.arange(length) / length)
        response = np.append(1, tail / np.linalg.norm(tail))  # as much reverberant energy as direct
        size = scipy.fft.next_fast_len(len(wave) + len(response))
        wave = scipy.fft.irfft(scipy.fft.rfft(wave, size) * scipy.fft.rfft(response.astype(np.float32), size), size)[
            : len(wave)
        ]
        wave *= level / wave.std()
    if snr is not None:
        size = scipy.fft.next_fast_len(len(wave))
        spectrum = scipy.fft.rfft(rng.standard_normal(size, np.float32))
        spectrum /= np.sqrt(np.maximum(scipy.fft.rfftfreq(size, 1 / RATE), 100))
        noise = scipy.fft.irfft(spectrum, size)[: len(wave)]
        wave = wave + noise * (level / noise.std() * 10 ** (-snr / 20))
    return wave.astype(np.float32)


def _slope(values: Array) -> Array:
    return (values[3:-1] - values[1:-3] + 2 * (values[4:] - values[:-4])) / 10


@cache
def _window(name: str) -> Array:
    """Times the scale of the samples."""
    shape = {"povey": np.hanning(WINDOW) ** 0.85, "hamming": np.hamming(WINDOW)}[name]
    return (FULL_SCALE * shape).astype(np.float32)


@cache
def _mel_filters(bands: int) -> Array:
    """Triangles on the mel scale, (2 x bins, bands): a row for each bin's real part, and one for its imaginary."""
    mels = np.log1p(np.append(LOWEST_HZ, scipy.fft.rfftfreq(FFT_SIZE, 1 / RATE)) / 700)
    centres, spacing = np.linspace(mels[0], mels[-1], bands + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[1:, None] - centres[1:-1]) / spacing).repeat(2, axis=0).astype(np.float32)
