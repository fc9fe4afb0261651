"""The five networks of the poster's tables, each a backbone and a pooling."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.models.architecture import Architecture
from sessvar_cli.models.networks import backbones, pooling

MIN_FRAMES, MAX_FRAMES = 32, 3000  # shorter inputs repeat; longer ones are embedded in pieces and averaged


class Network(nn.Module):
    def __init__(self, plan: Architecture) -> None:
        super().__init__()
        self.backbone, self.pooling = _parts(plan)
        if plan.width % 8 == 0:  # faster, but PyTorch 2.13 corrupts the heap with it on AVX2 for 2, 4 or 6 channels
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload,unused-ignore]

    @classmethod
    def trained(cls, plan: Architecture, arrays: Arrays, device: str = "cpu") -> "Network":
        network = cls(plan)
        load_state(network, arrays, "network")
        return network.to(device).eval()

    def forward(self, inputs: Tensor) -> pooling.Pooled:
        return self.pooling(self.backbone(inputs))

    def embed(self, vectors: Array) -> Array:
        """One sample's embedding (R,), from its vectors (T, F)."""
        frames = vectors[np.arange(max(len(vectors), MIN_FRAMES)) % len(vectors)]
        pieces = np.array_split(frames, math.ceil(len(frames) / MAX_FRAMES))
        device = next(self.parameters()).device
        with torch.inference_mode():
            embeddings = [self(torch.tensor(piece.T[None], device=device)).embedding[0] for piece in pieces]
            return torch.stack(embeddings).mean(0).cpu().numpy()


def state(module: nn.Module, prefix: str) -> Arrays:
    return {f"{prefix}/{name}": value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_state(module: nn.Module, arrays: Arrays, prefix: str) -> None:
    module.load_state_dict({name: torch.tensor(arrays[f"{prefix}/{name}"]) for name in module.state_dict()})


def _parts(plan: Architecture) -> tuple[nn.Module, nn.Module]:
    channels, size = plan.channels, plan.embedding_size
    match plan.kind:
        case "ovp":
            backbone = backbones.ResCNN(plan.width, plan.latent * channels, plan.blocks, plan.relu)
            return backbone, pooling.OrthogonalVectors(plan.latent, channels, size, plan.shared)
        case "gap":
            backbone = backbones.ResCNN(plan.width, channels, plan.blocks, plan.relu)
            return backbone, pooling.GlobalAverage(channels, size, plan.length_norm)
        case "fcn":
            backbone = backbones.ResCNN(plan.width, channels, plan.blocks, plan.relu)
            return backbone, pooling.FullyConnected(channels * math.ceil(plan.bands / 8), size)
        case "xvector":
            widest = 1500 * plan.width // 64
            layers = [(channels, 5, 1), (channels, 3, 2), (channels, 3, 3), (channels, 1, 1), (widest, 1, 1)]
            return backbones.TimeDelay(plan.bands, layers), pooling.MeanAndDeviation(widest, size)
        case "dvector":
            layers = [(channels, 41, 1), *[(channels, 1, 1)] * 3]
            return backbones.TimeDelay(plan.bands, layers), pooling.GlobalAverage(channels, size, plan.length_norm)
    raise ValueError(f"unknown network {plan.kind!r}")
