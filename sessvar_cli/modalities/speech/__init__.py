"""Recordings of speech."""

from collections.abc import Mapping
from typing import Any, ClassVar

from sessvar_cli.arrays import Array
from sessvar_cli.modalities.modality import Modality
from sessvar_cli.modalities.speech import audio


class Speech(Modality):
    name = "speech"
    plural = "recordings"
    suffixes = (".wav", ".flac", ".ogg", ".oga", ".opus", ".sph")
    recipe: ClassVar[Mapping[str, Any]] = {"extends": "speech"}
    front_ends: ClassVar[Mapping[str, str]] = {"vectors": "mfcc", "frames": "fbank"}

    def require(self) -> None:
        audio.require_decoder()

    def decode(self, data: bytes) -> Array:
        return audio.decode(data)

    def from_array(self, array: Array) -> Array:
        raise NotImplementedError
