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
    def forward(self, maps: Tensor) -> Pooled:
        return Pooled(maps.mean((2, 3)))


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
    """Decomposition into `count` runs of channels, and recombination. Each branch has its own f and f_a."""

    def __init__(self, count: int, size: int) -> None:
        super().__init__()
        attention = [nn.Linear(size, 1) for _ in range(count)]
        for layer in attention:
            nn.init.constant_(layer.bias, FIRST_AMPLITUDE)
        self.transforms = nn.ModuleList(nn.Linear(size, size) for _ in range(count))
        self.attention = nn.ModuleList(attention)

    def forward(self, maps: Tensor) -> Pooled:
        latent = maps.mean((2, 3)).unflatten(1, (len(self.transforms), -1))
        branches = latent.unbind(1)
        directions = torch.stack([normalize(f(v), dim=1) for f, v in zip(self.transforms, branches, strict=True)], 1)
        attention = torch.cat([f_a(v) for f_a, v in zip(self.attention, branches, strict=True)], 1)
        return Pooled((attention[..., None] * directions).sum(1), latent, directions, attention)
