# MOBIO still images, male trials. Needs --data, and `annotations` for the eyes.
# The paper does not give its subspace sizes; docs/protocols.md says where these come from.
extends: paper
database: mobio-male
ubm: {subset: ubm_twothirds}
isv: {n_x: 160}
jfa: {n_x: 10, n_y: 20}
