extends: speech
database: speech-commands
