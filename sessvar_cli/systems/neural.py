"""The networks that sessvar trains. PyTorch is imported only when their work starts."""

import logging
import time
from collections.abc import Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field
from tqdm import tqdm

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.config.values import Count, Iterations, Lower, Positive, Section
from sessvar_cli.errors import UserError, require
from sessvar_cli.modalities.extraction import Keys
from sessvar_cli.models.architecture import Architecture
from sessvar_cli.systems.embedding import EmbeddingSystem, TrainBackend
from sessvar_cli.systems.steps import Census, Step, TrainingData

if TYPE_CHECKING:
    from sessvar_cli.models.networks.network import Network

log = logging.getLogger(__name__)
TRAINED_ONLY_BY = {
    "net.latent": {"ovp"},
    "net.orthogonality": {"ovp"},
    "net.shared": {"ovp"},
    "net.blocks": {"ovp", "gap", "fcn"},
    "net.relu": {"ovp", "gap", "fcn"},
    "net.length_norm": {"gap", "dvector"},
    "net.scoring": set(),
    "net.device": set(),
}


class NetOptions(Section):
    width: Annotated[Count, Field(le=256)] = 16
    blocks: Annotated[Count, Field(le=16)] = 1
    latent: Annotated[Count, Field(ge=2, le=16)] = 2
    orthogonality: Annotated[float, Field(ge=0)] = 1.0
    embedding: Annotated[Count, Field(ge=2, le=4096)] | None = None
    shared: bool = False
    relu: bool = False
    length_norm: bool = False
    frames: Annotated[Count, Field(ge=16, le=2000)] = 100
    epochs: Iterations = 20
    batch: Annotated[Count, Field(ge=2, le=4096)] = 32
    learning_rate: Positive = 0.005
    scoring: Annotated[Literal["cosine", "plda"], Lower] = "cosine"
    device: Annotated[str, Field(pattern=r"^(cpu|mps|cuda(:\d+)?)$"), Lower] = "cpu"


class Neural(EmbeddingSystem):
    """Its registered name chooses the architecture."""

    Options = NetOptions
    section = "net"
    reads = "frames"
    encoder = ("network",)

    @property
    def plan(self) -> Architecture:
        shape = self.options.model_dump(include=set(Architecture._fields))
        return Architecture(self.name, self.front.dimensions, **shape)

    @property
    def size(self) -> int:
        return self.plan.embedding_size

    @property
    def scoring(self) -> str:
        return self.options.scoring

    def needs(self, census: Census) -> dict[str, Step]:
        return {"network": TrainNet(self, census), "backend": NetBackend(self, census, ["network"], self.size)}

    def embed(self, vectors: Array) -> Array:
        _prepare_torch("cpu", threads=1)  # the setting belongs to each thread
        return self._network.embed(vectors)

    def enrolment_keys(self) -> Keys:
        return self.config.keys("net.scoring")

    @cached_property
    def _network(self) -> "Network":
        _prepare_torch(self.options.device, threads=1)
        from sessvar_cli.models.networks.network import Network

        return Network.trained(self.plan, self.trained["network"], self.options.device)


class TrainNet(Step):
    stage = "train-net"
    version = 2
    reads = "features"
    objective = "Loss"

    def __init__(self, system: Neural, census: Census) -> None:
        self.options = system.options
        self.seed = system.config.seed
        self.plan = system.plan
        self.frames = system.front.length or self.options.frames
        self.iterations = self.options.epochs
        keys = system.config.keys("seed", "train", "net") | {"net.frames": self.frames}
        keys = {key: value for key, value in keys.items() if system.name in TRAINED_ONLY_BY.get(key, {system.name})}
        super().__init__(system.name, keys, census.people)

    def require(self) -> None:
        require("torch", "deep")

    def train(self, data: TrainingData, resume: Arrays | None, history: list[float]) -> Iterator[Arrays]:
        net = self.options
        _prepare_torch(net.device, data.workers)
        from sessvar_cli.models.networks.trainer import Options, Trainer

        crops = data.crops(self.frames)
        options = Options(net.learning_rate, net.orthogonality, net.epochs * len(crops))
        trainer = Trainer(self.plan, len(self.people), options, self.seed, net.device)
        if resume:
            trainer.restore(resume)
        while len(history) < net.epochs:
            rng = np.random.default_rng([self.seed, len(history)])
            start = time.monotonic()
            epoch = trainer.epoch(crops.epoch(net.batch, rng))
            history.append(epoch.loss)
            seconds = time.monotonic() - start
            with tqdm.external_write_mode():  # above the bar, on a terminal
                log.info("%s: epoch %d of %d, %s, %.1f s", self.label, len(history), net.epochs, epoch, seconds)
            yield trainer.save()

    def finish(self, state: Arrays) -> Arrays:
        return {name: array for name, array in state.items() if not name.startswith("training/")}


class NetBackend(TrainBackend):
    """It embeds the training samples itself, so that `train-net` leaves the system whole."""

    stage = "train-net"
    reads = "features"


@cache
def _use_full_precision() -> None:
    """Once for a process that uses a GPU, so that training and embedding agree with each other and with the CPU."""
    import torch

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def _prepare_torch(device: str, threads: int) -> None:
    require("torch", "deep")
    import torch

    torch.set_num_threads(threads)
    if device.startswith("cuda"):
        _use_full_precision()
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"PyTorch cannot use the device '{device}' here. Install a build for it, or use --device cpu."
        ) from error
