# MOBIO still images, female trials. It shares all training with mobio-male in one work folder.
extends: mobio-male
database: mobio-female
