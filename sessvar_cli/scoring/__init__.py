"""Score normalisation, calibration and fusion. Arrays in, arrays out."""
