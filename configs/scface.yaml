extends: paper
database: scface
