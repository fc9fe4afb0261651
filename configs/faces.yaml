extends: paper
systems: [isv]
isv: {n_x: auto}
jfa: {n_x: auto, n_y: auto}
