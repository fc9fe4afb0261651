# CMU's AN4, text-independent. Needs only --data. Settings were chosen on dev.
# Keeping the mean helps here because each speaker has one recording session; do not copy that to other data.
extends: speech
database: an4
systems: [gmm, isv, jfa, plda, fusion]
fusion: {systems: [isv, plda, shape]}
audio: {cepstra: 30, mean_norm: false}
