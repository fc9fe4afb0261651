# The recommended recipe for any --data and --protocol of faces: four small ISV systems, fused on dev.
# docs/results.md gives what each ingredient is worth.
systems: [fusion]
fusion: {systems: [lighting, coarse, fine, free]}
norm: s

# A crop that takes in the forehead and the jaw.
face: {eye_row: 28, eye_distance: 28, antialias: true, tan_triggs: false}
ubm: {components: 512, vectors: 250000, iterations: 10}
isv: {n_x: auto, iterations: 5}
jfa: {learn_d: false}

# Tan-Triggs wins under hard light and loses elsewhere, so dev decides how much it counts.
variants:
  lighting:
    system: isv
    face: {tan_triggs: true}
    features: {block_size: 8, n_dct: 14, position: 8}
  coarse:
    system: isv
    features: {block_size: 12, n_dct: 20, position: 3}
  fine:
    system: isv
    features: {block_size: 5, n_dct: 9, position: 6}
  # Block positions help where the eyes align the faces. This one does without, for turned or loose crops.
  free:
    system: isv
    features: {block_size: 8, n_dct: 27}
