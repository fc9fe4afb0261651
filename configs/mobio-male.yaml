extends: paper
database: mobio-male
