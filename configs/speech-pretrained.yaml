# A pretrained speaker network, fused on dev with the systems of `speech`. Needs the audio and pretrained extras.
# For another network: --set pretrained.model=FILE --set pretrained.input=NAME
extends: speech
systems: [pretrained, ours, fusion]
pretrained: {model: wespeaker}

# Dev weighs the network's plain scores against its normalised and its compensated ones.
fusion: {systems: [pretrained, plain, compensated, isv, plda]}
variants:
  plain: {system: pretrained, norm: none}
  compensated: {system: pretrained, backend: {scoring: cosine}}
  ours: {system: fusion, fusion: {systems: [isv, plda]}}
