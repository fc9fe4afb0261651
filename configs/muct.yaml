extends: paper
database: muct
