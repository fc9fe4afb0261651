modality: speech
systems: [gmm, isv, jfa, plda]
ubm: {components: 64}
isv: {n_x: auto}
jfa: {n_x: auto, n_y: auto, learn_d: false}
norm: s
