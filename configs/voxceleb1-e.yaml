# VoxCeleb1-E. Needs --data, which also holds list_test_all2.txt.
# The list tests every speaker, so none is left to train, and it is reported as dev.
# This config has not been run on the real corpus.
modality: speech
database: voxceleb1-e
systems: [pretrained]
pretrained: {model: wespeaker}
norm: none
