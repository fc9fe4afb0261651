"""The five networks of the poster's tables, each a backbone and a pooling."""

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
        pieces, device = np.array_split(frames, -(-len(frames) // MAX_FRAMES)), next(self.parameters()).device
        with torch.inference_mode():
            embeddings = [self(torch.tensor(piece.T[None], device=device)).embedding[0] for piece in pieces]
            return torch.stack(embeddings).mean(0).cpu().numpy()


def state(module: nn.Module, prefix: str) -> Arrays:
    return {f"{prefix}/{name}": value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_state(module: nn.Module, arrays: Arrays, prefix: str) -> None:
    module.load_state_dict({name: torch.tensor(arrays[f"{prefix}/{name}"]) for name in module.state_dict()})


def _parts(plan: Architecture) -> tuple[nn.Module, nn.Module]:
    width, size = plan.width, plan.embedding_size
    match plan.kind:
        case "ovp":
            return backbones.ResCNN(width, plan.latent * size, plan.blocks), pooling.OrthogonalVectors(
                plan.latent, size
            )
        case "gap":
            return backbones.ResCNN(width, size, plan.blocks), pooling.GlobalAverage()
        case "fcn":
            return backbones.ResCNN(width, size, plan.blocks), pooling.FullyConnected(size * -(-plan.bands // 8), size)
        case "xvector":
            widest = 1500 * width // 64
            layers = [(size, 5, 1), (size, 3, 2), (size, 3, 3), (size, 1, 1), (widest, 1, 1)]
            return backbones.TimeDelay(plan.bands, layers), pooling.MeanAndDeviation(widest, size)
        case "dvector":
            return backbones.TimeDelay(plan.bands, [(size, 41, 1), *[(size, 1, 1)] * 3]), pooling.GlobalAverage()
    raise ValueError(f"unknown network {plan.kind!r}")
