extends: speech
database: an4
