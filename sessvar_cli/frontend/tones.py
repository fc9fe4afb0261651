"""Finding ringing, beeps and whines in a recording. They are loud, so voice detection would take them for speech."""

import numpy as np
import scipy  # its fft loads on first use
from numpy.lib.stride_tricks import sliding_window_view

from sessvar_cli.arrays import Array
from sessvar_cli.frontend.filterbanks import CHUNK, RATE

HOP_SECONDS = 0.032  # a window is two hops: fine enough in frequency to see a voice's pitch waver
HUM_HZ = 1000  # lower frequencies count less, since mains hum and a voice's fundamental can be as steady as a tone
PEAK_BINS = 8  # what two sines fill
PURE = 0.995  # of a window's energy in those bins
STEADY = 0.96  # the cosine between the spectra of windows that do not overlap


def tonal(wave: Array, rate: int = RATE) -> Array:
    """Which samples of a waveform belong to a tone: to one or two pure sines, or to a spectrum that holds."""
    hop = round(HOP_SECONDS * rate)
    if len(wave) < 2 * hop:
        return np.zeros(len(wave), bool)
    windows = sliding_window_view(np.asarray(wave, np.float32), 2 * hop)[::hop]
    purity = np.zeros(len(windows))
    likeness = np.zeros(len(windows) + 1)  # of each window to the next but one
    for start in range(0, len(windows), CHUNK):
        spectra = _unit_spectra(windows[start : start + CHUNK + 2], rate)
        peaks = np.partition(spectra, -PEAK_BINS)[:, -PEAK_BINS:]
        purity[start : start + len(spectra)] = np.vecdot(peaks, peaks)
        cosines = np.vecdot(spectra[:-2], spectra[2:])
        likeness[start : start + len(cosines)] = cosines

    steady = np.minimum(likeness[:-1], likeness[1:]) > STEADY  # each speaks for four windows
    found = (purity > PURE) | (np.convolve(steady, np.ones(4))[: len(windows)] > 0)
    hops = np.convolve(found, np.ones(4))[1:] > 0  # a window's two hops, and one on each side for onset and decay
    return hops.repeat(hop)[: len(wave)]


def _unit_spectra(windows: Array, rate: int) -> Array:
    size = windows.shape[1]
    emphasis = np.minimum(scipy.fft.rfftfreq(size, 1 / rate) / HUM_HZ, 1) ** 1.5
    spectra = np.abs(scipy.fft.rfft(windows * np.hanning(size).astype(np.float32))) * emphasis.astype(np.float32)
    return spectra / np.maximum(np.linalg.norm(spectra, axis=1, keepdims=True), 1e-12)
