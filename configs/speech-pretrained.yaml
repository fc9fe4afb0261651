# A pretrained speaker network, fused on dev with the systems of `speech`. Needs the audio and pretrained extras.
# For another network: --set pretrained.model=FILE --set pretrained.input=NAME
extends: speech
systems: [pretrained, ours, fusion]
pretrained: {model: wespeaker, trim: true}
fusion: {systems: [pretrained, isv, fine, shape]}
variants:
  ours: {system: fusion, fusion: {systems: [isv, fine, shape]}}
