import re
from itertools import combinations

import h5py
import numpy as np
import pytest
from scipy.special import log_softmax
from test_packing import packed

import sessvar_cli
from sessvar_cli.models.architecture import Architecture

torch = pytest.importorskip("torch")

from torch.nn.functional import conv2d  # noqa: E402

from sessvar_cli.models.networks import (  # noqa: E402
    backbones,
    losses,
    pooling,
    trainer,
)
from sessvar_cli.models.networks.network import Network  # noqa: E402

TINY = {"net__width": 4, "net__epochs": 3}


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("count", [2, 3])
def test_decomposition_and_recombination(rng, count):
    layer, maps = pooling.OrthogonalVectors(count, 4, 4).double(), rng.normal(size=(5, 4 * count, 3, 7))
    embedding, latent, *_ = (tensor.detach().numpy() for tensor in layer(torch.tensor(maps)))
    expected = np.zeros((5, 4))
    for n in range(5):
        for k, v in enumerate(np.split(maps[n].mean((1, 2)), count)):
            f, alpha = (
                one.weight.detach().numpy() @ v + one.bias.detach().numpy()
                for one in (layer.transforms[k], layer.attention[k])
            )
            expected[n] += alpha * f / np.linalg.norm(f)
            np.testing.assert_allclose(latent[n, k], v)
    np.testing.assert_allclose(embedding, expected)


@pytest.mark.parametrize("count", [2, 4])
def test_the_three_losses(rng, count):
    latent, logits, speakers = rng.normal(size=(6, count, 5)), rng.normal(size=(6, 3)), rng.integers(0, 3, 6)
    orthogonal = np.mean([abs(cosine(a, b)) for sample in latent for a, b in combinations(sample, 2)])
    softmax = -log_softmax(logits, axis=1)[np.arange(6), speakers].mean()
    assert losses.orthogonality(torch.tensor(latent)).item() == pytest.approx(orthogonal)
    assert losses.total(*map(torch.tensor, (logits, speakers, latent)), 0.3).item() == pytest.approx(
        softmax + 0.3 * orthogonal
    )


def test_the_posters_sizes():
    network = Network(Architecture("ovp"))
    shapes = [(m.kernel_size[0], m.out_channels) for m in network.modules() if isinstance(m, torch.nn.Conv2d)]
    assert shapes == [(7, 64), *(layer for c in (64, 128, 256) for layer in [(1, c), *[(3, c)] * 6])]
    embedding, latent, *_ = network(torch.zeros(2, 64, 100))
    assert (embedding.shape, latent.shape) == ((2, 128), (2, 2, 128))


@pytest.mark.parametrize("frames", [32, 37])
def test_the_backbone_computes_what_the_poster_draws(rng, frames):
    backbone = backbones.ResCNN(width=4, channels=6, blocks=2).double().eval()
    kernels = (m.weight for m in backbone.modules() if isinstance(m, torch.nn.Conv2d))
    norms = (m for m in backbone.modules() if isinstance(m, torch.nn.BatchNorm2d))

    def layer(maps, stride=1):
        return next(norms)(conv2d(maps, kernel := next(kernels), stride=stride, padding=kernel.shape[-1] // 2))

    inputs = torch.tensor(rng.normal(size=(2, 13, frames)))
    maps = layer(inputs[:, None])
    for _stage in range(3):
        maps = layer(maps.relu(), stride=2)
        for _block in range(2):
            maps = maps + layer(layer(maps.relu()).relu())
    torch.testing.assert_close(backbone(inputs), maps)


def test_the_choices_that_the_poster_leaves_open(rng):
    inputs = torch.tensor(rng.standard_normal((5, 16, 32), np.float32))

    def network(kind, **keys):
        return Network(Architecture(kind, bands=16, width=4, blocks=1, embedding=7, **keys))

    assert {network(kind)(inputs).embedding.shape for kind in ("ovp", "gap", "fcn", "xvector", "dvector")} == {(5, 7)}
    assert network("ovp", relu=True)(inputs).latent.min() >= 0 > network("ovp")(inputs).latent.min()
    assert [len(list(network("ovp", shared=shared).pooling.parameters())) for shared in (True, False)] == [4, 8]
    lengths = network("gap", length_norm=True)(inputs).embedding.norm(dim=1).tolist()
    assert lengths == pytest.approx([lengths[0]] * 5)


def test_a_key_retrains_only_the_networks_that_have_it(study):
    def folders(**keys):
        return [study.paths("train-net", "--system", kind, **TINY, **keys) for kind in ("ovp", "gap")]

    ovp, gap = folders()
    assert [one == other for one, other in zip(folders(net__shared=True), (ovp, gap), strict=True)] == [False, True]
    assert [one == other for one, other in zip(folders(net__length_norm=True), (ovp, gap), strict=True)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("kind", ["ovp", "gap", "fcn", "xvector", "dvector"])
@pytest.mark.parametrize("frames", [1, 7000])
def test_any_length_embeds(rng, kind, frames):
    plan = Architecture(kind, bands=13, width=4, blocks=1, latent=3)
    embedding = Network(plan).eval().embed(rng.standard_normal((frames, 13), np.float32))
    assert embedding.shape == (plan.embedding_size,)
    assert np.isfinite(embedding).all()


def test_training_makes_the_latent_vectors_orthogonal(rng):
    torch.set_num_threads(1)
    people, voices = np.arange(32) % 8, rng.normal(size=(8, 16, 16))
    cosines = []
    for weight in (0, 1):
        learner = trainer.Trainer(Architecture("ovp", 16, 8, 1), 8, trainer.Options(0.01, weight, 200 * 32), seed=0)
        for _ in range(10):
            epoch = learner.epoch(
                ((voices[people] + 0.5 * rng.normal(size=(32, 16, 16))).astype(np.float32), people) for _ in range(20)
            )
        cosines.append(epoch.latent_cosine)
        assert epoch.loss < 0.3
        assert epoch.accuracy > 0.95
    assert cosines[1] < 0.05 < cosines[0]


def test_faces_go_through_the_stages_and_an_interrupted_training_resumes_exactly(study, monkeypatch):
    study("run", "--until", "extract", "--system", "ovp", **TINY)
    for stage in ("train-net", "embed"):
        study(stage, "--jobs", 1, **TINY)
    expected, epoch, calls = study.digests("embed", **TINY), trainer.Trainer.epoch, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return epoch(*arguments)

    monkeypatch.setattr(trainer.Trainer, "epoch", interrupted)
    study.error("train-net", "--force", "--jobs", 1, **TINY)
    assert len(study.rows("--system", "ovp", "--jobs", 1, net__scoring="plda", **TINY)) == 2
    assert (len(calls), study.digests("embed", **TINY)) == (4, expected)
    with h5py.File(study.paths("train-net", **TINY)[0] / "model.h5") as file:
        assert set(file) == {"network", "history", "latent_cosine"}


def test_each_epoch_is_logged_and_precision_is_left_alone(study):
    before = torch.backends.cudnn.allow_tf32
    said = study("run", "--system", "ovp", "--system", "gap", "--jobs", 1, **TINY).stderr
    common = r"epoch \d of 3, loss [\d.]+, accuracy [\d.]+%, "
    branches = r"cosine [\d.]+ latent and [\d.]+ after f, attention [\d.]+ \+- [\d.]+, "
    assert len(re.findall(rf"gap: {common}[\d.]+ s", said)) == 3
    assert len(re.findall(rf"ovp: {common}{branches}[\d.]+ s", said)) == 3
    assert torch.backends.cudnn.allow_tf32 == before


def test_a_packed_network_scores_as_the_pipeline_does(study):
    path, _, scores = packed(study, "xvector", **TINY)
    model = sessvar_cli.load(path)
    decision = model.verify(model.enroll(study.data / "p09/0.png", study.data / "p09/1.png"), study.data / "p09/4.png")
    assert decision.score == pytest.approx(scores["p09", "p09/4.png"], abs=2e-3)


def test_an_absent_device_is_named(study):
    assert "--device cpu" in study.error("run", "--system", "gap", "--device", "cuda:99", **TINY)
