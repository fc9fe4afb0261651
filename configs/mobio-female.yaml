extends: paper
database: mobio-female
