# The AT&T faces. Needs only --data. The sizes have the lowest dev EER on the paper's grids, with 2 added for JFA.
extends: paper
database: atnt
cropped: true
isv: {n_x: 160}
jfa: {n_x: 2, n_y: 2}
