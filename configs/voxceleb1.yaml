extends: speech
database: voxceleb1
