"""Training a network to tell the training people apart."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.models.architecture import Architecture
from sessvar_cli.models.networks import losses
from sessvar_cli.models.networks.network import Network, load_state, state
from sessvar_cli.models.networks.pooling import Pooled

WARM_UP, WEIGHT_DECAY = 0.1, 0.05
MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class Options(NamedTuple):
    learning_rate: float
    orthogonality: float  # lambda
    samples: int  # in the whole of training, which sets the schedule


class Epoch(NamedTuple):
    """Means over an epoch's crops. The last four are of orthogonal vector pooling only."""

    loss: float
    accuracy: float
    latent_cosine: float | None = None  # absolute, between a sample's latent vectors
    branch_cosine: float | None = None  # the same after f
    attention: float | None = None
    attention_variance: float | None = None  # of one branch's, among the samples of a batch

    def __str__(self) -> str:
        text = f"loss {self.loss:.3f}, accuracy {self.accuracy:.1%}"
        if self.attention_variance is None:
            return text
        return (
            f"{text}, cosine {self.latent_cosine:.3f} latent and {self.branch_cosine:.3f} after f, "
            f"attention {self.attention:.2f} +- {math.sqrt(self.attention_variance):.2f}"
        )


class Trainer:
    """AdamW, with a linear warm-up and a cosine decay. Its whole state is arrays, so training can resume."""

    def __init__(self, plan: Architecture, people: int, options: Options, seed: int, device: str = "cpu") -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network = Network(plan).to(device)
            self.head = _head(plan, people).to(device)
        self.parameters = [*self.network.parameters(), *self.head.parameters()]
        self.optimiser = torch.optim.AdamW(self.parameters, weight_decay=WEIGHT_DECAY, foreach=True)
        self.options = options
        self.device = device
        self.seen = 0
        self.cosine = 0.0

    def epoch(self, batches: Iterable[tuple[Array, Array]]) -> Epoch:
        """One pass over batches of crops (S, T, F) and their people."""
        before = self.seen
        sums = [len(crops) * self._step(crops, people) for crops, people in batches]
        epoch = Epoch(*(torch.stack(sums).sum(0) / (self.seen - before)).tolist())
        self.cosine = epoch.latent_cosine or 0.0
        return epoch

    def _step(self, crops: Array, people: Array) -> Tensor:
        """Returns the batch's figures, in the order of `Epoch`."""
        self.seen += len(crops)
        progress = self.seen / self.options.samples
        rate = min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
        self.optimiser.param_groups[0]["lr"] = self.options.learning_rate * rate

        speakers = torch.from_numpy(people).to(self.device)
        pooled = self.network(torch.from_numpy(crops).to(self.device).mT)
        logits = self.head(pooled.embedding)
        loss = losses.total(logits, speakers, pooled.latent, self.options.orthogonality)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        with torch.no_grad():
            return torch.stack([loss, (logits.argmax(1) == speakers).float().mean(), *_branch_figures(pooled)])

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


def _branch_figures(pooled: Pooled) -> list[Tensor]:
    if pooled.latent is None or pooled.directions is None or pooled.attention is None:
        return []
    cosines = [losses.orthogonality(pooled.latent), losses.orthogonality(pooled.directions)]
    return [*cosines, pooled.attention.mean(), pooled.attention.var(0, correction=0).mean()]


def _head(plan: Architecture, people: int) -> nn.Module:
    """The softmax layer; the x-vector has its second segment layer before it."""
    size = plan.embedding_size
    hidden = [nn.ReLU(), nn.LayerNorm(size), nn.Linear(size, size), nn.ReLU(), nn.LayerNorm(size)]
    return nn.Sequential(*(hidden if plan.kind == "xvector" else []), nn.Linear(size, people))
