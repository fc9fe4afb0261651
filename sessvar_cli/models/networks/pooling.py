"""From feature maps (S, channels, F', T') to embeddings."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

FIRST_AMPLITUDE = 4.0  # unit vectors alone would start the softmax too flat to learn quickly


class Pooled(NamedTuple):
    embedding: Tensor  # (S, R)
    latent: Tensor | None = None  # (S, K, R): the vectors that should be orthogonal
    directions: Tensor | None = None  # (S, K, R): those after f, at unit length
    attention: Tensor | None = None  # (S, K): the weight of each direction


class GlobalAverage(nn.Module):
    """A linear layer follows only where the embedding has another size than the map has channels."""

    def __init__(self, channels: int, size: int, length_norm: bool = False) -> None:
        super().__init__()
        self.linear = nn.Identity() if size == channels else nn.Linear(channels, size)
        self.length = nn.Parameter(torch.tensor(2 * FIRST_AMPLITUDE)) if length_norm else None  # as OVP's two add up to

    def forward(self, maps: Tensor) -> Pooled:
        embedding = self.linear(maps.mean((2, 3)))
        return Pooled(embedding if self.length is None else self.length * normalize(embedding, dim=1))


class FullyConnected(nn.Module):
    """Averages over time only, so that a linear layer can weigh each frequency."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, size)

    def forward(self, maps: Tensor) -> Pooled:
        return Pooled(self.linear(maps.mean(3).flatten(1)))


class MeanAndDeviation(nn.Module):
    """The x-vector's statistics pooling and its first segment layer."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * channels, size)

    def forward(self, maps: Tensor) -> Pooled:
        mean = maps.mean((2, 3))
        variance = (maps - mean[..., None, None]).square().mean((2, 3))
        return Pooled(self.linear(torch.cat([mean, (variance + 1e-5).sqrt()], dim=1)))


class OrthogonalVectors(nn.Module):
    """Decomposition into `count` runs of `channels` each, and recombination. Branches may share f and f_a."""

    def __init__(self, count: int, channels: int, size: int, shared: bool = False) -> None:
        super().__init__()
        distinct = 1 if shared else count
        attention = [nn.Linear(channels, 1) for _ in range(distinct)]
        for layer in attention:
            nn.init.constant_(layer.bias, FIRST_AMPLITUDE)
        transforms = [nn.Linear(channels, size) for _ in range(distinct)]
        self.transforms = nn.ModuleList(transforms * (count // distinct))
        self.attention = nn.ModuleList(attention * (count // distinct))

    def forward(self, maps: Tensor) -> Pooled:
        latent = maps.mean((2, 3)).unflatten(1, (len(self.transforms), -1))
        branches = latent.unbind(1)
        directions = torch.stack([normalize(f(v), dim=1) for f, v in zip(self.transforms, branches, strict=True)], 1)
        attention = torch.cat([f_a(v) for f_a, v in zip(self.attention, branches, strict=True)], 1)
        return Pooled((attention[..., None] * directions).sum(1), latent, directions, attention)
