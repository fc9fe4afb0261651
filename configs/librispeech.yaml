# LibriSpeech as it is distributed, or any of its subsets: a probe is never from the chapter that enrols.
# Needs only --data.
extends: speech
database: librispeech
