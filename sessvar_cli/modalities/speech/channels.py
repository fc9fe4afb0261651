"""A file's channels, and the one signal that a sample takes from them."""

import math
from dataclasses import dataclass

import numpy as np
import scipy  # its fft loads on first use
from numpy.lib.stride_tricks import sliding_window_view

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.modalities.speech.recording import Recording, check_duration, check_signal
from sessvar_cli.protocols.parts import LETTERS, UNSTATED, Part

OVERSHOOT = 0.5  # seconds by which a part may pass the end, as in Kaldi
WINDOW = 1024  # samples
WINDOWS = 2000  # are compared at most
UNUSED = 1e-3  # of the loudest channel's power: a channel below this holds nothing that could spoil a mix
ALIKE = 0.6  # the least correlation between the spectrograms of two microphones on one sound
CANCELLED = 0.1  # of the power, left after mixing channels of opposite polarity


@dataclass(frozen=True, eq=False)
class Channels:
    samples: Array  # (frames, channels) in float32
    rate: int

    def select(self, marks: Marks | None = None) -> Recording:
        """The part that the marks name, or the whole. ValueError says why not."""
        part = Part._make(marks or Part())
        seconds = len(self.samples) / self.rate
        count = self.samples.shape[1]
        if (part.start and part.start >= seconds) or seconds + OVERSHOOT < part.end < math.inf:
            raise ValueError(
                f"the recording lasts only {seconds:.2f} s; correct its start and end, which are in seconds"
            )
        if part.channel >= count:
            raise ValueError(f"it has no channel {LETTERS[part.channel]}; correct or rename the column 'channel'")
        samples = self.samples[round(part.start * self.rate) : round(min(part.end, seconds) * self.rate)]
        check_duration(len(samples) / self.rate)
        if count > 1 and part.channel >= 0:
            samples = samples[:, [part.channel]]
        elif count > 1 and part.channel == UNSTATED and not _one_signal(samples):
            raise ValueError(
                "its channels hold different signals, as the two sides of a call do; save one with 'sox IN OUT.wav "
                "remix 1' or, in a protocol or a gallery, write A, B or mix in the column 'channel'"
            )
        wave = samples[:, 0] if samples.shape[1] == 1 else samples.mean(1)
        check_signal(wave)
        return Recording(wave, self.rate)


def _one_signal(samples: Array) -> bool:
    """Whether the channels that are in use differ by no more than microphones do: gain, colour and a small delay."""
    windows = sliding_window_view(samples, min(WINDOW, len(samples)), axis=0)
    windows = windows[:: max(WINDOW // 4, len(windows) // WINDOWS)]  # (windows, channels, WINDOW)
    windows = windows - windows.mean(2, keepdims=True)
    powers = np.square(windows).mean((0, 2))
    if not 0 < powers.max() < np.inf:  # refused for that
        return True
    used = powers > UNUSED * powers.max()
    spectra = np.abs(scipy.fft.rfft(windows[:, used] * np.hanning(windows.shape[2]).astype(np.float32)))
    changes = (spectra - spectra.mean(0)).swapaxes(0, 1).reshape(used.sum(), -1) if len(spectra) > 1 else spectra[0]
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-30
    kept = np.square(windows[:, used].mean(1)).mean() / powers[used].mean()
    identical = kept > 0.99  # also where nothing changes
    return bool(identical or (kept > CANCELLED and (changes @ changes.T).min() > ALIKE))
