"""Log filterbanks and MFCCs as Kaldi defines them, and energy-based voice detection."""

from functools import cache

import numpy as np
import scipy  # its fft loads on first use
from numpy.lib.stride_tricks import sliding_window_view

from sessvar_cli.arrays import Array

RATE = 16000
WINDOW_MS = 25
SHIFT_MS = 10
FFT_MS = 32  # the next power of two in samples
PREEMPHASIS = 0.97
LOWEST_HZ = 20.0
LIFTER = 22
FULL_SCALE = 32768  # Kaldi works on the scale of 16-bit samples
FLOOR = np.finfo(np.float32).eps
CHUNK = 256  # frames at once, which stay in the cache


def filterbanks(wave: Array, bands: int, window: str = "povey", rate: int = RATE) -> tuple[Array, Array]:
    """Log mel energies (T, bands) of a waveform in [-1, 1] at 8 or 16 kHz, and each frame's energy in dB (T,)."""
    size = WINDOW_MS * rate // 1000
    taper = _window(window, size)
    frames = sliding_window_view(np.asarray(wave, np.float32), size)[:: SHIFT_MS * rate // 1000]
    mel = np.empty((len(frames), bands), np.float32)
    energy = np.empty(len(frames), np.float32)
    padded = np.zeros((min(CHUNK, len(frames)), FFT_MS * rate // 1000), np.float32)
    for start in range(0, len(frames), CHUNK):
        rows = slice(start, start + CHUNK)
        centred = frames[rows] - frames[rows].mean(1, keepdims=True)
        energy[rows] = np.vecdot(centred, centred)
        shaped = padded[: len(centred), :size]
        shaped[:, 0] = centred[:, 0] * ((1 - PREEMPHASIS) * taper[0])
        shaped[:, 1:] = (centred[:, 1:] - np.float32(PREEMPHASIS) * centred[:, :-1]) * taper[1:]
        parts = scipy.fft.rfft(padded[: len(centred)]).view(np.float32)
        mel[rows] = np.square(parts, out=parts) @ _mel_filters(bands, rate)
    return np.log(np.maximum(mel, FLOOR, out=mel), out=mel), 10 * np.log10(energy / size + 1e-12)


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


def without_pauses(wave: Array) -> Array:
    """The voiced parts of a 16 kHz waveform, with a further 40 ms around them, joined."""
    _, energy = filterbanks(wave, bands=1)
    kept = sliding_window_view(np.pad(voiced(energy), 4), 9).max(1).repeat(SHIFT_MS * RATE // 1000)
    return wave[np.pad(kept, (0, len(wave) - len(kept)), mode="edge")]


def _slope(values: Array) -> Array:
    return (values[3:-1] - values[1:-3] + 2 * (values[4:] - values[:-4])) / 10


@cache
def _window(name: str, size: int) -> Array:
    """Times the scale of the samples."""
    shape = {"povey": np.hanning(size) ** 0.85, "hamming": np.hamming(size)}[name]
    return (FULL_SCALE * shape).astype(np.float32)


@cache
def _mel_filters(bands: int, rate: int) -> Array:
    """Triangles on the mel scale, (2 x bins, bands): a row for each bin's real part, and one for its imaginary."""
    mels = np.log1p(np.append(LOWEST_HZ, scipy.fft.rfftfreq(FFT_MS * rate // 1000, 1 / rate)) / 700)
    centres, spacing = np.linspace(mels[0], mels[-1], bands + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[1:, None] - centres[1:-1]) / spacing).repeat(2, axis=0).astype(np.float32)
