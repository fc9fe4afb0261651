"""The shape of an embedding network, which can be known without importing PyTorch."""

from typing import NamedTuple

CHANNELS_IN_WIDTHS = {"ovp": 2, "gap": 4, "fcn": 4, "xvector": 8, "dvector": 4}


class Architecture(NamedTuple):
    """The defaults are the poster's."""

    kind: str
    bands: int = 64
    width: int = 64
    blocks: int = 3
    latent: int = 2
    embedding: int | None = None
    shared: bool = False  # whether OVP's branches have one f and one f_a
    relu: bool = False  # before pooling; non-negative vectors are orthogonal only where one of them is zero
    length_norm: bool = False

    @property
    def channels(self) -> int:
        """Of the vector that is pooled, or of each latent one."""
        return CHANNELS_IN_WIDTHS[self.kind] * self.width

    @property
    def embedding_size(self) -> int:
        return self.embedding or self.channels
