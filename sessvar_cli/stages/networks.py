"""The stages `train-net` and `embed`. PyTorch is imported only when their work starts."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.errors import UserError, require
from sessvar_cli.models.architecture import Architecture
from sessvar_cli.stages.backends import TrainBackend
from sessvar_cli.stages.frontends import FrontEnd
from sessvar_cli.stages.pools import PerSample, Selection, holding, unstack
from sessvar_cli.stages.subspaces import TrainingSet
from sessvar_cli.workspace import memo
from sessvar_cli.workspace.artifact import Task
from sessvar_cli.workspace.building import Trained
from sessvar_cli.workspace.executors import Executor, available_cores
from sessvar_cli.workspace.files import Stored

if TYPE_CHECKING:
    from sessvar_cli.models.networks.network import Network

WINDOW = 128  # shards whose crops are shuffled together
USED_ONLY_BY = {
    "net.latent": {"ovp"},
    "net.orthogonality": {"ovp"},
    "net.blocks": {"ovp", "gap", "fcn"},
    "net.scoring": set(),
    "net.device": set(),
}


class TrainNet(Trained):
    stage = "train-net"
    objective = "Loss"

    def __init__(self, kind: str, front: FrontEnd, features: Sequence[PerSample], people: TrainingSet) -> None:
        self.config, self.set, net = front.config, people, front.config.net
        self.features, self.steps = holding(features, people.samples), net.epochs
        self.plan = architecture(kind, front)
        self.frames = self.config.face.height if self.config.modality == "face" else net.frames
        params = self.config.keys("seed", "train", "net") | {"net.frames": self.frames}
        params = {key: value for key, value in params.items() if kind in USED_ONLY_BY.get(key, {kind})}
        super().__init__(self.config.work, kind, params, self.features, people.data)

    def problems(self) -> Iterator[str]:
        yield from self.set.problems()
        if not self.ready:
            require("torch", "deep")

    def train(self, resume: Arrays | None, history: list[float], executor: Executor) -> Iterator[Arrays]:
        net = self.config.net
        _prepare_torch(net.device, min(executor.workers, available_cores()))
        from sessvar_cli.models.networks.trainer import Options, Trainer

        options = Options(net.learning_rate, net.orthogonality, net.epochs * len(self.set.samples))
        trainer = Trainer(self.plan, len(self.set.people), options, self.config.seed, net.device)
        if resume:
            trainer.restore(resume)
        selection = Selection.of(self.features, self.set.people)
        while len(history) < net.epochs:
            rng = np.random.default_rng([self.config.seed, len(history)])
            history.append(trainer.epoch(self._batches(selection, rng, executor)))
            yield trainer.save()

    def finish(self, state: Arrays) -> Arrays:
        return {name: array for name, array in state.items() if not name.startswith("training/")}

    def embedder(self) -> Callable[[Sequence[Array]], Arrays]:
        load = partial(_network, self.plan, self.stored(), self.config.net.device)
        return partial(_embed, partial(memo.remember, self.stored().digest, "network", load), self.plan)

    def _batches(
        self, selection: Selection, rng: np.random.Generator, executor: Executor
    ) -> Iterator[tuple[Array, Array]]:
        """One random crop of every sample, streamed from the shards in random order."""
        shards = [selection.sources[i] for i in rng.permutation(len(selection.sources))]
        for start in range(0, len(shards), WINDOW):
            jobs = [
                (stored, rows, selection.owner[places], rng.integers(1 << 62))
                for stored, rows, places in shards[start : start + WINDOW]
            ]
            crops, people = map(np.concatenate, zip(*executor.map(partial(_crops, self.frames), jobs), strict=True))
            for batch in np.array_split(rng.permutation(len(crops)), max(1, len(crops) // self.config.net.batch)):
                yield crops[batch], people[batch]


class NetBackend(TrainBackend):
    stage = "train-net"

    def __init__(self, network: TrainNet) -> None:
        super().__init__(network.config, [network, *network.features], network.set, network.plan.embedding_size)
        self.network = network

    def embedder(self) -> tuple[Callable[[Selection], tuple[Array, Array]], list[Selection]]:
        return partial(_of_selection, self.network.embedder()), self.set.selections(self.network.features)


class Embed(PerSample):
    stage = "embed"

    def __init__(self, features: PerSample, network: TrainNet) -> None:
        super().__init__(features.work, features.pool, {}, features, network)
        self.features, self.network = features, network
        self.tags.append(network.label)

    def task(self, index: int) -> Task:
        return partial(_of_shard, self.network.embedder(), self.features.stored(index))


def architecture(kind: str, front: FrontEnd) -> Architecture:
    net = front.config.net
    return Architecture(kind, front.dimensions, net.width, net.blocks, net.latent)


def sample_embeddings(network: "Network", plan: Architecture, samples: Sequence[Array]) -> Arrays:
    """The datasets of an `embed` shard. A sample that was not acquired has zeros."""
    rows = [
        network.embed(vectors) if len(vectors) else np.zeros(plan.embedding_size, np.float32) for vectors in samples
    ]
    return {"embeddings": np.array(rows), "lengths": np.array([len(vectors) for vectors in samples], np.int64)}


def load_network(plan: Architecture, arrays: Arrays, device: str = "cpu") -> "Network":
    _prepare_torch(device, threads=1)
    from sessvar_cli.models.networks.network import Network

    return Network.trained(plan, arrays, device)


def _prepare_torch(device: str, threads: int) -> None:
    require("torch", "deep")
    import torch

    torch.set_num_threads(threads)
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"PyTorch cannot use the device '{device}' here. Install a build for it, or use --device cpu."
        ) from error


def _network(plan: Architecture, stored: Stored, device: str) -> "Network":
    return load_network(plan, stored.read(), device)


def _embed(load: Callable[[], "Network"], plan: Architecture, samples: Sequence[Array]) -> Arrays:
    network = load()
    _prepare_torch("cpu", threads=1)  # the setting belongs to each thread
    return sample_embeddings(network, plan, samples)


def _of_shard(embed: Callable[[Sequence[Array]], Arrays], features: Stored) -> Arrays:
    shard = features.read()
    return embed(unstack(shard)) | {"ids": shard["ids"]}


def _of_selection(embed: Callable[[Sequence[Array]], Arrays], selection: Selection) -> tuple[Array, Array]:
    embedded = embed(selection.vectors())
    return embedded["embeddings"], embedded["lengths"]


def _crops(frames: int, job: tuple[Stored, list[int], Array, int]) -> tuple[Array, Array]:
    """A crop from each of a shard's rows that was acquired. A short sample repeats."""
    stored, rows, people, seed = job
    shard, rng = stored.read("features", "lengths"), np.random.default_rng(seed)
    lengths = shard["lengths"][rows]
    firsts, lengths, people = (a[lengths > 0] for a in (shard["lengths"].cumsum()[rows] - lengths, lengths, people))
    starts = rng.integers(np.where(lengths < frames, lengths, lengths - frames + 1))
    return shard["features"][firsts[:, None] + (starts[:, None] + np.arange(frames)) % lengths[:, None]], people
