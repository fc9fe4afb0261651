"""A sample of speech, as the front ends and networks get it."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.frontend import filterbanks, tones

WIDE = filterbanks.RATE
NARROW = 8000  # the telephone's rate
MIN_SECONDS = 0.1
MAX_SECONDS = 2 * 3600
SILENCE = 1e-4  # a peak below this, which is three steps of a 16-bit sample
EMPTY_DB = 45  # below the speech's own band, a band holds nothing but leakage and rounding


@dataclass(frozen=True, eq=False)
class Recording:
    wave: Array  # one channel in float32, from -1 to 1
    rate: int  # WIDE or NARROW

    def at(self, rate: int) -> "Recording":
        import soxr

        return self if rate == self.rate else Recording(soxr.resample(self.wave, self.rate, rate), rate)

    def wide(self, through: int | None) -> Array:
        """The waveform at 16 kHz, of only the band that the rate `through` holds."""
        return self.at(through or WIDE).at(WIDE).wave

    def without_tones(self) -> "Recording":
        """With its tones cut out. ValueError if nothing else is in it."""
        if not (tonal := tones.tonal(self.wave, self.rate)).any():
            return self
        rest = self.wave[~tonal]
        if len(rest) < MIN_SECONDS * self.rate or np.ptp(rest) < 2 * SILENCE:
            raise ValueError("it holds only tones, and no speech")
        return Recording(rest, self.rate)

    def is_narrow(self) -> bool:
        """Whether it holds nothing above the telephone's band, whatever the rate of its file."""
        if self.rate == NARROW:
            return True
        log_mel, _ = filterbanks.filterbanks(self.wave[: 60 * WIDE], 16)
        levels = 10 * np.log10(np.exp(log_mel).mean(0))
        return bool(levels[:11].max() - levels[14:].max() > EMPTY_DB)  # below 3.3 kHz, and above 4.8 kHz


def check_signal(wave: Array) -> None:
    if not np.abs(wave).max() < 1e6:
        raise ValueError("it holds samples that are not finite")
    if np.ptp(wave) < 2 * SILENCE:
        raise ValueError("it is silent")


def check_duration(seconds: float) -> None:
    if not MIN_SECONDS <= seconds <= MAX_SECONDS:
        raise ValueError(f"it lasts {seconds:.2f} s, and the limits are {MIN_SECONDS} s and two hours")
