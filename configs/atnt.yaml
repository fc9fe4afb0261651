extends: paper
database: atnt
cropped: true
