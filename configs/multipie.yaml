extends: paper
database: multipie
