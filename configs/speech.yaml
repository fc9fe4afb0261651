# The factor-analysis systems on MFCCs, for any --data and --protocol of recordings. Needs the audio extra.
modality: speech
systems: [gmm, isv, jfa, plda]
ubm: {components: 64}
isv: {n_x: 10}
jfa: {n_x: 10, n_y: auto, learn_d: false}
net: {epochs: 30}
norm: s
