# MUCT. Needs only --data. The sizes have the lowest dev EER on the paper's grids.
extends: paper
database: muct
isv: {n_x: 160}
jfa: {n_x: 20, n_y: 40}
