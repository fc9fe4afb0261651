# Google's Speech Commands, text-dependent: a trial pairs clips of one word. Needs only --data.
# Keeping the mean helps here because a speaker keeps one microphone; do not copy that to other data.
extends: speech
database: speech-commands
systems: [gmm, isv, jfa, plda, fusion]
fusion: {systems: [isv, plda, shape]}
audio: {mean_norm: false}
