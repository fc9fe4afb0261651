# A pretrained face network, fused on dev with the four systems of `faces`. Needs the pretrained extra.
# For another network: --set pretrained.model=FILE --set pretrained.input=NAME
extends: faces
systems: [pretrained, by-eyes, ours, fusion]
pretrained: {model: sface, align: landmarks}

# Each alignment and S-norm help the network on some sets and hurt it on others, so dev weighs all four pairings.
fusion: {systems: [pretrained, plain, by-eyes, plain-by-eyes, lighting, coarse, fine, free]}
variants:
  plain: {system: pretrained, norm: none}
  by-eyes: {system: pretrained, pretrained: {align: eyes}}
  plain-by-eyes: {system: pretrained, pretrained: {align: eyes}, norm: none}
  ours: {system: fusion, fusion: {systems: [lighting, coarse, fine, free]}}
