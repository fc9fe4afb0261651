"""The front ends of speech."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.config.schema import Audio
from sessvar_cli.frontend import filterbanks
from sessvar_cli.modalities.extraction import FrontEnd, Keys
from sessvar_cli.modalities.speech.audio import without_tones

TONES = "audio.drop_tones"


class Waveform(FrontEnd):
    """Its signal is the waveform at 16 kHz. Subclasses say how that becomes vectors."""

    modality = "speech"

    def preprocess_keys(self) -> Keys:
        return {"modality": self.modality}

    def normalise(self, decoded: Array, marks: Marks | None) -> Array:
        return decoded


@dataclass(frozen=True)
class Filterbanks(Waveform):
    """For networks."""

    audio: Audio

    def preprocess_keys(self) -> Keys:
        return super().preprocess_keys() | ({TONES: True} if self.audio.drop_tones else {})

    def normalise(self, decoded: Array, marks: Marks | None) -> Array:
        return without_tones(decoded) if self.audio.drop_tones else decoded

    def extract_keys(self) -> Keys:
        return self._keys_but(TONES, "audio.cepstra", "audio.deltas")

    def _keys_but(self, *unused: str) -> Keys:
        return {key: value for key, value in self.keys().items() if key not in unused}

    def extract(self, signal: Array) -> Array:
        log_mel, energy = filterbanks.filterbanks(signal, self.audio.bands)
        vectors = self._from_filterbanks(log_mel)
        if self.audio.voice_detection:
            vectors = vectors[filterbanks.voiced(energy)]
        return vectors - vectors.mean(0, dtype=np.float64).astype(np.float32) if self.audio.mean_norm else vectors

    def _from_filterbanks(self, log_mel: Array) -> Array:
        return log_mel

    @property
    def dimensions(self) -> int:
        return self.audio.bands


class Cepstra(Filterbanks):
    def extract_keys(self) -> Keys:
        return self._keys_but(TONES)

    def _from_filterbanks(self, log_mel: Array) -> Array:
        cepstra = filterbanks.cepstra(log_mel, self.audio.cepstra)
        return filterbanks.with_deltas(cepstra) if self.audio.deltas else cepstra

    @property
    def dimensions(self) -> int:
        return self.audio.cepstra * (3 if self.audio.deltas else 1)
