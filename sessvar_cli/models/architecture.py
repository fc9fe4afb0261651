"""The shape of an embedding network, which can be known without importing PyTorch."""

from typing import NamedTuple

EMBEDDING_WIDTHS = {"ovp": 2, "gap": 4, "fcn": 4, "xvector": 8, "dvector": 4}


class Architecture(NamedTuple):
    """The defaults are the poster's."""

    kind: str
    bands: int = 64
    width: int = 64
    blocks: int = 3
    latent: int = 2

    @property
    def embedding_size(self) -> int:
        return EMBEDDING_WIDTHS[self.kind] * self.width
