# VoxCeleb1 on its official trial list. Needs --data, which also holds veri_test2.txt.
# The networks have the poster's sizes and want a GPU: add --system ovp --device cuda.
# These settings are untuned: this config has not been run on the real corpus.
extends: speech
database: voxceleb1
systems: [plda]
ubm: {components: 512, vectors: 1000000, thinning: true}
isv: {n_x: auto}
jfa: {n_x: auto}
net: {width: 64, blocks: 3, frames: 300, epochs: 10, batch: 64, learning_rate: 0.002}
