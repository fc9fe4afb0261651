"""Decoding recordings."""

import io
import re

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import require
from sessvar_cli.frontend.filterbanks import RATE

MIN_SECONDS, MAX_SECONDS = 0.1, 2 * 3600
SILENCE = 1e-4  # a peak below this, which is three steps of a 16-bit sample
# What libsndfile only logs: a WAV or an Ogg that ends early. Piped WAVs claim 2 GB or more, and are whole.
CUT_SHORT = re.compile(r"data : 1?\d{1,9} \(should be|(lacks|without) an end-of-stream", re.IGNORECASE)
BLOCK = 1 << 20  # samples of all channels at once


def require_decoder() -> None:
    require("soundfile", "audio")
    require("soxr", "audio")


def decode(data: bytes) -> Array:
    """The mean of the channels at 16 kHz, in [-1, 1]. ValueError says why not."""
    import soundfile
    import soxr

    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            if file.frames == np.iinfo(np.int64).max or CUT_SHORT.search(file.extra_info):
                raise ValueError("it is cut short")
            if not MIN_SECONDS <= (seconds := file.frames / file.samplerate) <= MAX_SECONDS:
                raise ValueError(f"it lasts {seconds:.2f} s, and the limits are {MIN_SECONDS} s and two hours")
            resampler, pieces, left = soxr.ResampleStream(file.samplerate, RATE, 1), [], file.frames
            while left:
                block = file.read(min(left, BLOCK // file.channels), "float32", always_2d=True)
                if not len(block):
                    raise ValueError("it is cut short")
                left, mono = left - len(block), block.mean(1)
                pieces.append(mono if file.samplerate == RATE else resampler.resample_chunk(mono, last=not left))
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is not a sound WAV, FLAC or Ogg file ({error.error_string.rstrip('.')})") from error
    wave = np.concatenate(pieces)
    if not np.abs(wave).max() < 1e6:
        raise ValueError("it holds samples that are not finite")
    if np.ptp(wave) < 2 * SILENCE:
        raise ValueError("it is silent")
    return wave
