"""Protocols, annotations, images, and the file formats of other tools."""
