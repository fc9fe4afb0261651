# Labeled Faces in the Wild, on its ten official folds. Needs --data, which also holds pairs.txt.
# The eyes come from an eyes.csv there, as `sessvar annotate` writes it, or from `annotations`.
extends: faces
database: lfw
