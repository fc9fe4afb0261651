"""The kinds of data: how each is recognised, decoded and turned into vectors."""
