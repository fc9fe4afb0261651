# The recipe of McCool et al. for any --data and --protocol. These values are also the defaults.
systems: [gmm, mrh, isv, jfa]
seed: 0
features: {block_size: 12, n_dct: 44}
ubm: {components: 512}
relevance: 4
isv: {n_x: 40}
jfa: {n_x: auto, n_y: auto}  # a fifth of the training people
norm: zt
