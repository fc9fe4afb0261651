# A pretrained face network, fused on dev with the four systems of `faces`. Needs the pretrained extra.
# For another network: --set pretrained.model=FILE --set pretrained.input=NAME
extends: faces
systems: [pretrained, by-eyes, ours, fusion]
pretrained: {model: sface, align: landmarks}

# Each alignment, each measure and S-norm help on some sets and hurt on others, so dev weighs them all.
# The network runs once for each alignment and its mirror image; the other members only score in another way.
fusion:
  systems: [
    pretrained, cosine, distance,
    by-eyes, cosine-by-eyes, distance-by-eyes,
    lighting, coarse, fine, free,
    raw-lighting, raw-coarse, raw-fine, raw-free,
  ]

variants:
  ours: {system: fusion, fusion: {systems: [lighting, coarse, fine, free]}}

  cosine: {system: pretrained, norm: none}
  distance: {system: pretrained, norm: none, backend: {scoring: distance}}

  # Landmarks suit whole photos, and the eyes alone suit tight crops. This view also brightens a dark face.
  by-eyes: {system: pretrained, pretrained: {align: eyes, brighten: true}}
  cosine-by-eyes: {system: pretrained, pretrained: {align: eyes, brighten: true}, norm: none}
  distance-by-eyes:
    {system: pretrained, pretrained: {align: eyes, brighten: true}, norm: none, backend: {scoring: distance}}

  # The systems of `faces` again, without S-norm.
  raw-lighting: {system: isv, norm: none, face: {tan_triggs: true}, features: {block_size: 8, n_dct: 14, position: 8}}
  raw-coarse: {system: isv, norm: none, features: {block_size: 12, n_dct: 20, position: 3}}
  raw-fine: {system: isv, norm: none, features: {block_size: 5, n_dct: 9, position: 6}}
  raw-free: {system: isv, norm: none, features: {block_size: 8, n_dct: 27}}
