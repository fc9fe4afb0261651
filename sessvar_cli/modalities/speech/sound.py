"""What a packed model measures of a recording, to tell whether it is like those that it knows."""

import numpy as np
import scipy  # its modules load on first use
from numpy.lib.stride_tricks import sliding_window_view

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.frontend import filterbanks
from sessvar_cli.modalities.modality import Trait

BANDS = 32
CORE = slice(6, 21)  # of those bands: from 500 to 3,000 Hz, which every channel carries
EDGES = (slice(0, 2), slice(26, 28), slice(29, 31))  # below 200 Hz, around 5 kHz and around 6.5 kHz
SMOOTHING = 5  # frames: the spectrum of noise flickers faster than that of speech moves
DECIBELS = 10 / np.log(10)

TRAITS = {
    "amount": Trait(np.log(3), low="it holds too little speech"),
    "movement": Trait(np.log(1.6), low="its sound changes too little: it is noise, or speech that is drowned in it"),
    "richness": Trait(0.45, low="much of it is a siren, a whistle or another tone"),
    "bandwidth": Trait(
        10,
        low="its bandwidth is narrower than that of the model's recordings, as after a lower sampling rate",
        high="its bandwidth is wider than that of the model's recordings, or it is noise",
    ),
    "clarity": Trait(2, low="it has more background noise than the model's recordings"),
}


def measure(wave: Array) -> Arrays:
    log_mel, energy = filterbanks.filterbanks(wave, BANDS)
    speech = log_mel[filterbanks.voiced(energy)]
    shapes = filterbanks.cepstra(speech, 9)[:, 1:]
    smooth = sliding_window_view(shapes, min(SMOOTHING, len(shapes)), axis=0).mean(-1)
    levels = DECIBELS * speech.mean(0)
    entropy = scipy.special.entr(scipy.special.softmax(speech, axis=1)).sum(1)  # low where few bands hold the energy
    quiet, loud = np.quantile(log_mel, [0.05, 0.95], axis=0)
    return {
        "amount": np.log([len(speech)]),
        "movement": np.log([smooth.std(0).mean() + 1e-3]),
        "richness": np.quantile(entropy, [0.25]),
        "bandwidth": np.array([levels[edge].mean() for edge in EDGES]) - levels[CORE].mean(),
        "clarity": np.array([DECIBELS * (loud - quiet).mean()]),
    }
