# BANCA, English part, protocol P. Needs --data, and `annotations` for the eyes.
# The paper does not give its subspace sizes; docs/protocols.md says where these come from.
extends: paper
database: banca
cohort: {from_other_group: true}
isv: {n_x: 40}
jfa: {n_x: 5, n_y: 10}
