"""The poster's training objective."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize


def orthogonality(latent: Tensor) -> Tensor:
    """The mean absolute cosine between a sample's latent vectors (S, K, R), over samples and pairs."""
    unit = normalize(latent, dim=2)
    first, second = torch.triu_indices(latent.shape[1], latent.shape[1], offset=1, device=latent.device)
    return (unit[:, first] * unit[:, second]).sum(2).abs().mean()


def total(logits: Tensor, speakers: Tensor, latent: Tensor | None, weight: float) -> Tensor:
    """L_softmax + lambda L_orthogonal"""
    softmax = cross_entropy(logits, speakers)
    return softmax if latent is None else softmax + weight * orthogonality(latent)
