"""The front ends of speech."""

from dataclasses import dataclass

import numpy as np

from sessvar_cli.arrays import Array, Marks
from sessvar_cli.config.speech_keys import Audio
from sessvar_cli.frontend import filterbanks, sixteen_bits
from sessvar_cli.modalities.extraction import FrontEnd, Keys
from sessvar_cli.modalities.speech import conditions
from sessvar_cli.modalities.speech.recording import WIDE, Recording

TONES = "audio.drop_tones"


class Waveform(FrontEnd):
    """Its signal is the waveform at `rate`, rounded to 16 bits. Subclasses say how that becomes vectors."""

    modality = "speech"
    sixteen_bit = True

    @property
    def rate(self) -> int:
        return WIDE

    def preprocess_keys(self) -> Keys:
        return {"modality": self.modality, "audio.rate": self.rate}

    def normalise(self, decoded: Recording, marks: Marks | None) -> Array:
        return sixteen_bits.rounded(decoded.at(self.rate).wave)

    def augmented(self, signal: Array, copy: int, rng: np.random.Generator) -> Array:
        return sixteen_bits.rounded(conditions.augmented(Recording(signal, self.rate), copy, rng).wave)


@dataclass(frozen=True)
class Filterbanks(Waveform):
    """For networks."""

    audio: Audio

    @property
    def rate(self) -> int:
        return self.audio.rate or WIDE

    def preprocess_keys(self) -> Keys:
        return super().preprocess_keys() | {TONES: self.audio.drop_tones}

    def normalise(self, decoded: Recording, marks: Marks | None) -> Array:
        if self.audio.rate is None:  # a model of release 0.1.0, which rounded nothing; experiments settle the rate
            return decoded.at(WIDE).wave
        recording = decoded.at(self.rate)
        return super().normalise(recording.without_tones() if self.audio.drop_tones else recording, marks)

    def extract_keys(self) -> Keys:
        return self._keys_but(TONES, "audio.cepstra", "audio.deltas")

    def _keys_but(self, *unused: str) -> Keys:
        return {key: value for key, value in self.keys().items() if key not in unused}

    def extract(self, signal: Array) -> Array:
        log_mel, energy = filterbanks.filterbanks(signal, self.audio.bands, rate=self.rate)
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
