"""Recordings of speech."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from sessvar_cli.arrays import Array, Arrays, Marks
from sessvar_cli.config.schema import Config
from sessvar_cli.config.speech_keys import Degrade
from sessvar_cli.modalities.modality import Modality
from sessvar_cli.modalities.speech import audio, conditions, sound
from sessvar_cli.modalities.speech.recording import NARROW, WIDE, Recording

INSPECTED = 64  # files whose headers settle the rate
NARROW_SHARE = 0.25  # of those, from which on all are used at 8 kHz


class Speech(Modality):
    name = "speech"
    plural = "recordings"
    suffixes = audio.SUFFIXES
    recipe: ClassVar[Mapping[str, Any]] = {"extends": "speech"}
    pretrained_recipe = "speech-pretrained"
    front_ends: ClassVar[Mapping[str, str]] = {"vectors": "mfcc", "frames": "fbank"}
    has_parts = True
    degrades = True
    traits = sound.TRAITS

    def require(self) -> None:
        audio.require_decoder()

    def decode(self, data: bytes) -> Recording:
        return audio.decode(data)

    def open(self, data: bytes) -> Callable[[Marks | None], Recording]:
        return audio.read(data).select

    def from_array(self, array: Array) -> Recording:
        return audio.from_array(array)

    def settled(self, config: Config, files: Collection[str]) -> Config:
        if config.audio.rate:
            return config
        rates = [audio.rate_of(file) for file in sorted(files)[:: max(1, len(files) // INSPECTED)]]
        rate = NARROW if rates.count(NARROW) > NARROW_SHARE * len(rates) else WIDE
        return config.model_copy(update={"audio": config.audio.model_copy(update={"rate": rate})})

    def variety(self, decoded: Recording) -> str:
        return "of telephone bandwidth, as at 8 kHz" if decoded.is_narrow() else "of a wider bandwidth"

    def on_mixture(self, config: Config) -> str:
        if config.audio.rate == NARROW:
            return "All are used at 8 kHz, so that their bandwidth is not taken for a voice."
        return "A system may take the bandwidth for a voice. Set audio.rate=8000 to treat all alike."

    def measure(self, decoded: Recording, marks: Marks | None, config: Config) -> Arrays:
        recording = decoded.without_tones() if config.audio.drop_tones else decoded
        return sound.measure(recording.wide(config.audio.rate))

    def degraded(self, decoded: Recording, options: Degrade, seed: Sequence[int]) -> Recording:
        return conditions.degraded(decoded, options, np.random.default_rng(list(seed)))
