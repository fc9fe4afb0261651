# Multi-PIE, unmatched illumination. Needs --data, and `annotations` for the eyes.
# The paper does not give its subspace sizes; docs/protocols.md says where these come from.
extends: paper
database: multipie
cohort: {from_other_group: true}
isv: {n_x: 160}
jfa: {n_x: 40, n_y: 40}
