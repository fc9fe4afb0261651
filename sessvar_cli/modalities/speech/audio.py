"""Decoding recordings. Files at up to 8 kHz are decoded at that rate, and all others at 16 kHz."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import require
from sessvar_cli.modalities.speech.channels import Channels
from sessvar_cli.modalities.speech.recording import MAX_SECONDS, NARROW, WIDE, Recording, check_duration

SUFFIXES = (
    *(".wav", ".wave", ".w64", ".rf64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".mp2"),
    *(".sph", ".nist", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".voc"),
    *(".m4a", ".aac"),  # which are refused with their cure, and not passed over
)
MAX_CHANNELS = 8  # of an array: more means that its axes are the other way round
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
AAC = re.compile(rb".{4}ftyp|\xff[\xf0\xf1\xf8\xf9]", re.DOTALL)  # in an MP4 container, or as a bare stream


def require_decoder() -> None:
    require("soundfile", "audio")
    require("soxr", "audio")


def decode(data: bytes) -> Recording:
    """The whole recording in a file's content. ValueError says why not."""
    return read(data).select()


def read(data: bytes) -> Channels:
    """All of a file's channels. ValueError says why not."""
    import soundfile

    if AAC.match(data):
        raise ValueError("it is M4A or AAC, which is not read; convert it with: ffmpeg -i IN.m4a OUT.flac")
    if b"embedded-shorten" in data[:1024]:
        raise ValueError("it is compressed with Shorten; convert it with: sph2pipe -f wav -p IN.sph OUT.wav")
    stream = io.BytesIO(data)
    try:
        with _open(stream) as file:
            if not file.frames and file.format in ("WAV", "WAVEX") and b"data\0\0\0\0" in data:
                return read(data.replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1))  # streamed: read to the end
            if _lacks_its_end(file, data):
                raise ValueError("it is cut short")
            guessed = file.format == "MP3" and not MP3_LENGTH.search(data)  # from the first frame's bit rate
            stated = None if guessed or file.frames == UNKNOWN_LENGTH else file.frames
            if stated is not None:
                check_duration(stated / file.samplerate)
            channels = _resampled(_blocks(file, stated), file.samplerate, file.channels)
            if guessed and len(data) - stream.tell() > TAG_BYTES:
                raise ValueError("it is an MP3 whose header gives no length, so its end cannot be read; save it as WAV")
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise ValueError(f"it is not a sound WAV, FLAC, Ogg, MP3 or other known recording ({reason})") from error
    return channels


def rate_of(path: str) -> int | None:
    """The rate that a file would be decoded at, from its header."""
    import soundfile

    try:
        with Path(path).open("rb") as file:
            return _working_rate(soundfile.info(file).samplerate)
    except soundfile.LibsndfileError:
        return None


def from_array(samples: Array) -> Recording:
    """The recording with these samples at 16 kHz: (samples,) or (samples, channels). ValueError says why not."""
    if not (samples.ndim == 1 or (samples.ndim == 2 and 0 < samples.shape[1] <= MAX_CHANNELS)):
        raise ValueError(f"its shape is {samples.shape}, not (samples,) or (samples, channels)")
    if samples.dtype == np.int16:
        samples = samples / np.float32(2**15)
    if samples.dtype.kind != "f":
        raise ValueError(f"its samples are {samples.dtype}, not int16 or floating-point numbers from -1 to 1")
    recording = Channels(np.column_stack([samples.astype(np.float32)]), WIDE).select()
    if (peak := np.abs(recording.wave).max()) > LOUDEST:
        raise ValueError(f"its samples reach {peak:g}; scale them to run from -1 to 1")
    return recording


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
    """The channels, a block at a time, up to the stated length or else the end of the file."""
    frames = 0
    while len(block := file.read(min(BLOCK // file.channels, file.frames - frames), "float32", always_2d=True)):
        frames += len(block)
        if frames > MAX_SECONDS * file.samplerate:
            raise ValueError("it lasts more than two hours, the limit")
        yield block
    if stated is not None and frames < stated:
        raise ValueError("it is cut short")


def _working_rate(rate: int) -> int:
    return NARROW if rate <= NARROW else WIDE


def _resampled(blocks: Iterator[Array], rate: int, count: int) -> Channels:
    import soxr

    target = _working_rate(rate)
    content = bytearray()  # grows in place, where joining the blocks would need twice the memory
    resampler = soxr.ResampleStream(rate, target, count) if rate != target else None
    for block in blocks:
        content += (resampler.resample_chunk(block) if resampler else block).tobytes()
    if resampler:
        content += resampler.resample_chunk(np.empty((0, count), np.float32), last=True).tobytes()
    return Channels(np.frombuffer(content, np.float32).reshape(-1, count), target)
