"""Decoding recordings. A decoded recording is the mean of its channels at 16 kHz, in float32, from -1 to 1."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import require
from sessvar_cli.frontend import tones
from sessvar_cli.frontend.filterbanks import RATE

SUFFIXES = (
    *(".wav", ".wave", ".w64", ".rf64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".mp2"),
    *(".sph", ".nist", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".voc"),
)
MIN_SECONDS = 0.1
MAX_SECONDS = 2 * 3600
MAX_CHANNELS = 8  # of an array: more means that its axes are the other way round
SILENCE = 1e-4  # a peak below this, which is three steps of a 16-bit sample
LOUDEST = 16  # of an array: gain and mixing take a peak past 1, but not this far
BLOCK = 1 << 20  # samples of all channels at once

UNKNOWN_LENGTH = np.iinfo(np.int64).max  # libsndfile's count of the frames in a stream
PIPED_BYTES = 2 * 10**9  # a writer that cannot go back to its header claims at least this much
TAG_BYTES = 1024  # may follow the sound in an MP3
# libsndfile only logs these: a chunk that is shorter than it claims, and an Ogg or a VOC without its end.
CHUNK_SIZES = re.compile(r"(?:data|SSND|Data Size|riff|Riff size) +: (\d+) \(should be (\d+)")
NO_END = re.compile(r"(lacks|without) an end-of-stream|truncated file", re.IGNORECASE)
SPHERE_LENGTH = re.compile(rb"\nsample_count -i (\d+)")
MP3_LENGTH = re.compile(rb"\xff[\xe0-\xff].{2,4}\0{7,32}(Xing|Info)", re.DOTALL)


def require_decoder() -> None:
    require("soundfile", "audio")
    require("soxr", "audio")


def decode(data: bytes) -> Array:
    """The recording in a file's content. ValueError says why not."""
    import soundfile

    stream = io.BytesIO(data)
    try:
        with _open(stream) as file:
            if not file.frames and file.format in ("WAV", "WAVEX") and b"data\0\0\0\0" in data:
                return decode(data.replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1))  # streamed: read to the end
            if _lacks_its_end(file, data):
                raise ValueError("it is cut short")
            guessed = file.format == "MP3" and not MP3_LENGTH.search(data)  # from the first frame's bit rate
            stated = None if guessed or file.frames == UNKNOWN_LENGTH else file.frames
            if stated is not None:
                _check_duration(stated / file.samplerate)
            wave = _resampled(_blocks(file, stated), file.samplerate)
            if guessed and len(data) - stream.tell() > TAG_BYTES:
                raise ValueError("it is an MP3 whose header gives no length, so its end cannot be read; save it as WAV")
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise ValueError(f"it is not a sound WAV, FLAC, Ogg, MP3 or other known recording ({reason})") from error
    return _checked(wave)


def from_array(samples: Array) -> Array:
    """The recording with these samples at 16 kHz: (samples,) or (samples, channels). ValueError says why not."""
    if not (samples.ndim == 1 or (samples.ndim == 2 and 0 < samples.shape[1] <= MAX_CHANNELS)):
        raise ValueError(f"its shape is {samples.shape}, not (samples,) or (samples, channels)")
    if samples.dtype == np.int16:
        samples = samples / np.float32(2**15)
    if samples.dtype.kind != "f":
        raise ValueError(f"its samples are {samples.dtype}, not int16 or floating-point numbers from -1 to 1")
    wave = samples.astype(np.float32)
    wave = _checked(wave if wave.ndim == 1 else wave.mean(1))
    if (peak := np.abs(wave).max()) > LOUDEST:
        raise ValueError(f"its samples reach {peak:g}; scale them to run from -1 to 1")
    return wave


def without_tones(wave: Array) -> Array:
    """The recording with its tones cut out. ValueError if nothing else is in it."""
    if not (tonal := tones.tonal(wave)).any():
        return wave
    rest = wave[~tonal]
    if len(rest) < MIN_SECONDS * RATE or np.ptp(rest) < 2 * SILENCE:
        raise ValueError("it holds only tones, and no speech")
    return rest


def _open(stream: io.BytesIO) -> Any:
    import soundfile

    class Sequential(soundfile.SoundFile):
        """soundfile seeks after each read, which fails in a streamed FLAC and garbles an MP3."""

        def seekable(self) -> bool:
            return False

    return Sequential(stream)


def _lacks_its_end(file: Any, data: bytes) -> bool:
    if NO_END.search(file.extra_info) or (file.format == "OGG" and file.frames == UNKNOWN_LENGTH):
        return True
    if file.format == "NIST":
        claimed = SPHERE_LENGTH.search(data.partition(b"end_head")[0])
        return claimed is not None and int(claimed[1]) > file.frames
    return any(int(held) < int(claimed) < PIPED_BYTES for claimed, held in CHUNK_SIZES.findall(file.extra_info))


def _blocks(file: Any, stated: int | None) -> Iterator[Array]:
    """The mean of the channels, a block at a time, up to the stated length or else the end of the file."""
    frames = 0
    while len(block := file.read(min(BLOCK // file.channels, file.frames - frames), "float32", always_2d=True)):
        frames += len(block)
        if frames > MAX_SECONDS * file.samplerate:
            raise ValueError("it lasts more than two hours, the limit")
        yield block.mean(1)
    if stated is not None and frames < stated:
        raise ValueError("it is cut short")


def _resampled(blocks: Iterator[Array], rate: int) -> Array:
    import soxr

    nothing = np.empty(0, np.float32)
    if rate == RATE:
        return np.concatenate([*blocks, nothing])
    resampler = soxr.ResampleStream(rate, RATE, 1)
    return np.concatenate([*map(resampler.resample_chunk, blocks), resampler.resample_chunk(nothing, last=True)])


def _checked(wave: Array) -> Array:
    _check_duration(len(wave) / RATE)
    if not np.abs(wave).max() < 1e6:
        raise ValueError("it holds samples that are not finite")
    if np.ptp(wave) < 2 * SILENCE:
        raise ValueError("it is silent")
    return wave


def _check_duration(seconds: float) -> None:
    if not MIN_SECONDS <= seconds <= MAX_SECONDS:
        raise ValueError(f"it lasts {seconds:.2f} s, and the limits are {MIN_SECONDS} s and two hours")
