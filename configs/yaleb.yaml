extends: paper
database: yaleb
cropped: true
