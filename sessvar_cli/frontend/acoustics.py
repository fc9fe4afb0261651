"""What rooms, noise and microphones do to a waveform. Each function keeps the waveform's length, in float32."""

import numpy as np
import scipy  # its fft loads on first use

from sessvar_cli.arrays import Array

FLAT_BELOW_HZ = 100  # coloured noise rises no further, or it would all be rumble
EDGE_ORDER = 8  # of the Butterworth slopes of a band


def reverberant(wave: Array, rate: int, seconds: float, rng: np.random.Generator, direct_db: float = 0) -> Array:
    """With a tail that decays 60 dB in `seconds`, and has `direct_db` less energy than the direct sound."""
    length = int(seconds * rate) + 2
    tail = rng.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    response = np.append(10 ** (direct_db / 20), tail / np.linalg.norm(tail)).astype(np.float32)
    size = scipy.fft.next_fast_len(len(wave) + len(response))
    echoed = scipy.fft.irfft(scipy.fft.rfft(wave, size) * scipy.fft.rfft(response, size), size)[: len(wave)]
    return echoed * (wave.std() / echoed.std())


def noisy(wave: Array, rate: int, snr: float, rng: np.random.Generator, slope: float = 1) -> Array:
    """With noise `snr` dB down, whose power falls as frequency ** -slope: white at 0, pink at 1 and brown at 2."""
    size = scipy.fft.next_fast_len(len(wave))
    spectrum = scipy.fft.rfft(rng.standard_normal(size, np.float32))
    spectrum /= np.maximum(scipy.fft.rfftfreq(size, 1 / rate), FLAT_BELOW_HZ) ** (slope / 2)
    noise = scipy.fft.irfft(spectrum, size)[: len(wave)]
    return wave + noise * np.float32(wave.std() / noise.std() * 10 ** (-snr / 20))


def equalised(wave: Array, rate: int, gains_db: Array) -> Array:
    """Through a microphone that has these gains, at even steps of the mel scale."""
    size = _padded(wave, rate)
    mels = np.log1p(scipy.fft.rfftfreq(size, 1 / rate) / 700)
    return _filtered(wave, size, 10 ** (np.interp(mels, np.linspace(0, mels[-1], len(gains_db)), gains_db) / 20))


def band_limited(wave: Array, rate: int, low_hz: float, high_hz: float) -> Array:
    """Each edge is 3 dB down."""
    size = _padded(wave, rate)
    hertz = np.maximum(scipy.fft.rfftfreq(size, 1 / rate), 1)
    return _filtered(
        wave, size, (1 + (low_hz / hertz) ** (2 * EDGE_ORDER) + (hertz / high_hz) ** (2 * EDGE_ORDER)) ** -0.5
    )


def _padded(wave: Array, rate: int) -> int:
    """A size with room for a filter to ring."""
    return scipy.fft.next_fast_len(len(wave) + rate // 20, real=True)


def _filtered(wave: Array, size: int, gains: Array) -> Array:
    return scipy.fft.irfft(scipy.fft.rfft(wave, size) * gains.astype(np.float32), size)[: len(wave)]
