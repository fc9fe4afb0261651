"""Recordings of speech."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from sessvar_cli.arrays import Array, Arrays, Marks
from sessvar_cli.config.schema import Config, Degrade
from sessvar_cli.frontend import filterbanks
from sessvar_cli.modalities.modality import Modality
from sessvar_cli.modalities.speech import audio, sound


class Speech(Modality):
    name = "speech"
    plural = "recordings"
    suffixes = audio.SUFFIXES
    recipe: ClassVar[Mapping[str, Any]] = {"extends": "speech"}
    pretrained_recipe = "speech-pretrained"
    front_ends: ClassVar[Mapping[str, str]] = {"vectors": "mfcc", "frames": "fbank"}
    degrades = True
    traits = sound.TRAITS

    def require(self) -> None:
        audio.require_decoder()

    def decode(self, data: bytes) -> Array:
        return audio.decode(data)

    def from_array(self, array: Array) -> Array:
        return audio.from_array(array)

    def measure(self, decoded: Array, marks: Marks | None, config: Config) -> Arrays:
        return sound.measure(audio.without_tones(decoded) if config.audio.drop_tones else decoded)

    def degraded(self, decoded: Array, options: Degrade, seed: Sequence[int]) -> Array:
        return filterbanks.degrade(decoded, options.snr, options.reverb, np.random.default_rng(list(seed)))
