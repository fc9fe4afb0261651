# SCface, combined protocol. Needs --data, and `annotations` for the eyes.
# The paper does not give its subspace sizes; docs/protocols.md says where these come from.
extends: paper
database: scface
face: {tan_triggs: false}
features: {block_size: 20, n_dct: 65}
ubm: {subset: ubm_twothirds}
isv: {n_x: 80}
jfa: {n_x: 10, n_y: 20}
