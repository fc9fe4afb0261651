extends: paper
database: banca
