# Extended Yale B, cropped. Needs only --data. The sizes have the lowest dev EER on the paper's grids, with 2 added for JFA.
extends: paper
database: yaleb
cropped: true
isv: {n_x: 80}
jfa: {n_x: 2, n_y: 5}
