"""From images and waveforms to feature vectors. Arrays in, arrays out."""
