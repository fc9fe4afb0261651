# VoxCeleb1-H. Needs --data, which also holds list_test_hard2.txt.
# The list tests nearly every speaker, so the few others give dev, and too few are left to train.
# This config has not been run on the real corpus.
modality: speech
database: voxceleb1-h
systems: [pretrained]
pretrained: {model: wespeaker}
norm: none
