# The recommended recipe for any --data and --protocol of recordings. Needs the audio extra.
# Two ISV systems and the covariances of the cepstra, fused on dev. docs/speech.md gives what each is worth.
modality: speech
systems: [isv, fusion]
fusion: {systems: [isv, fine, shape]}
norm: s

# Each training recording is also heard through another microphone, in a noisy room, and over another line.
augment: {copies: 3}

ubm: {components: 128, vectors: 250000, iterations: 10, thinning: false}
isv: {n_x: 40, iterations: 5}
jfa: {n_x: 10, n_y: auto, learn_d: false}
net: {epochs: 16}

variants:
  fine:
    system: isv
    audio: {cepstra: 36}
  # This one keeps each recording's mean, and learns from the training set how far to trust it.
  shape:
    system: covariance
    audio: {cepstra: 30, deltas: false, mean_norm: false}
