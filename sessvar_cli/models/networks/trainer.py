"""Training a network to tell the training people apart."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.models.architecture import Architecture
from sessvar_cli.models.networks import losses
from sessvar_cli.models.networks.network import Network, load_state, state

WARM_UP, WEIGHT_DECAY = 0.1, 0.05
MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class Options(NamedTuple):
    learning_rate: float
    orthogonality: float  # lambda
    samples: int  # in the whole of training, which sets the schedule


class Trainer:
    """AdamW, with a linear warm-up and a cosine decay. Its whole state is arrays, so training can resume."""

    def __init__(self, plan: Architecture, people: int, options: Options, seed: int, device: str = "cpu") -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network, self.head = Network(plan).to(device), _head(plan, people).to(device)
        self.parameters = [*self.network.parameters(), *self.head.parameters()]
        self.optimiser = torch.optim.AdamW(self.parameters, weight_decay=WEIGHT_DECAY, foreach=True)
        self.options, self.device, self.seen, self.cosine = options, device, 0, 0.0

    def epoch(self, batches: Iterable[tuple[Array, Array]]) -> float:
        """One pass over batches of crops (S, T, F) and their people. Returns the mean loss."""
        sums, before = torch.zeros(2, device=self.device), self.seen
        for crops, people in batches:
            self.seen += len(crops)
            progress = self.seen / self.options.samples
            rate = min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
            self.optimiser.param_groups[0]["lr"] = self.options.learning_rate * rate
            embedding, latent = self.network(torch.from_numpy(crops).to(self.device).mT)
            loss = losses.total(
                self.head(embedding), torch.from_numpy(people).to(self.device), latent, self.options.orthogonality
            )
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            sums[0] += len(crops) * loss.detach()
            if latent is not None:
                sums[1] += len(crops) * losses.orthogonality(latent.detach())
        mean_loss, self.cosine = (sums / (self.seen - before)).tolist()
        return mean_loss

    def save(self) -> Arrays:
        moments = {
            f"training/{index}-{name}": self.optimiser.state[parameter][name].cpu().numpy().copy()
            for index, parameter in enumerate(self.parameters)
            for name in MOMENTS
        }
        progress = {"training/seen": np.array(self.seen), "latent_cosine": np.array(self.cosine)}
        return state(self.network, "network") | state(self.head, "training/head") | moments | progress

    def restore(self, arrays: Arrays) -> None:
        load_state(self.network, arrays, "network")
        load_state(self.head, arrays, "training/head")
        moments = {
            i: {name: torch.tensor(arrays[f"training/{i}-{name}"]) for name in MOMENTS}
            for i in range(len(self.parameters))
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.seen = int(arrays["training/seen"])


def _head(plan: Architecture, people: int) -> nn.Module:
    """The softmax layer; the x-vector has its second segment layer before it."""
    size = plan.embedding_size
    hidden = [nn.ReLU(), nn.LayerNorm(size), nn.Linear(size, size), nn.ReLU(), nn.LayerNorm(size)]
    return nn.Sequential(*(hidden if plan.kind == "xvector" else []), nn.Linear(size, people))
