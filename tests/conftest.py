"""Small synthetic data, and ways to call the real command line."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings
from PIL import Image
from scipy.ndimage import gaussian_filter

from sessvar_cli.cli import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHOTS = 10
PEOPLE = {"train": range(8), "dev": range(8, 12), "eval": range(12, 16)}
CONFIG = """\
data: data
protocol: protocol
work: work
cropped: true
face: {height: 32, width: 28}
features: {block_size: 6, n_dct: 10}
ubm: {components: 8, iterations: 4, kmeans_iterations: 3}
isv: {n_x: 4, iterations: 3}
jfa: {n_x: 3, n_y: 3, iterations: 3}
cohort: {from_other_group: true}
evaluation: {resamples: 100}
"""


def face(person, shot, shape=(40, 36)):
    """A person's texture, under a session's."""
    own, session = (np.random.default_rng(seed).normal(size=shape) for seed in ([person], [person, shot, 1]))
    texture = gaussian_filter(own + 0.9 * session, 1.0)
    return (128 + 40 * texture / texture.std()).clip(0, 255).astype(np.uint8)


def write_lists(folder, suffix=".png"):
    for part, people in PEOPLE.items():
        lists = {"for_enrolling": range(2), "for_probing": range(2, SHOTS)}
        for name, shots in ({"for_background_model": range(SHOTS)} if part == "train" else lists).items():
            rows = [f"p{p:02}/{shot}{suffix},p{p:02},{'ab'[shot % 2]}\n" for p in people for shot in shots]
            (folder / part).mkdir(parents=True, exist_ok=True)
            (folder / part / f"{name}.csv").write_text("".join(["path,subject_id,camera\n", *rows]))


def sessvar(*arguments, fails=False):
    """Run in this process. A failure must be a message, never a traceback."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result


def process(*arguments, **options):
    command = [sys.executable, "-m", "sessvar_cli", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


class Study:
    def __init__(self, root):
        self.root, self.config = root, root / "config.yaml"
        self.data, self.protocol, self.work = root / "data", root / "protocol", root / "work"

    def __call__(self, command, *arguments, fails=False, **keys):
        """Keyword arguments become --set, with __ for a dot."""
        sets = [word for key, value in keys.items() for word in ("--set", f"{key.replace('__', '.')}={value}")]
        return sessvar(*command.split(), self.config, *arguments, *sets, fails=fails)

    def error(self, command="run", *arguments, **keys):
        return self(command, *arguments, fails=True, **keys).stderr

    def rows(self, *arguments, **keys):
        return json.loads(self("run", "--json", *arguments, **keys).stdout)

    def built(self, *arguments, **keys):
        """What a run had to work on, as `stage (label)`."""
        before = self.manifests()
        self("run", *arguments, **keys)
        return {f"{one['stage']} ({one['label']})" for path, one in self.manifests().items() if one != before.get(path)}

    def manifests(self):
        """Each says when it was written, which is whenever one of its files was."""
        return {path: json.loads(path.read_text()) for path in self.work.glob("*/*/manifest.json")}

    def paths(self, stage, *arguments, **keys):
        return [Path(line) for line in self(f"path {stage}", *arguments, **keys).stdout.splitlines()]

    def digests(self, stage="znorm", *arguments, **keys):
        manifests = (json.loads((path / "manifest.json").read_text()) for path in self.paths(stage, *arguments, **keys))
        return [{name: part["digest"] for name, part in manifest["parts"].items()} for manifest in manifests]

    def append(self, name, *lines):
        with (self.protocol / name).open("a") as file:
            file.writelines(f"{line}\n" for line in lines)


@pytest.fixture(scope="session")
def _pristine(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("pristine"))
    for person in range(16):
        (study.data / f"p{person:02}").mkdir(parents=True)
        for shot in range(SHOTS):
            Image.fromarray(face(person, shot)).save(study.data / f"p{person:02}/{shot}.png")
    write_lists(study.protocol)
    study.config.write_text(CONFIG)
    return study


@pytest.fixture(scope="session")
def reference(_pristine, tmp_path_factory):
    """A finished study that no test may change."""
    study = Study(shutil.copytree(_pristine.root, tmp_path_factory.mktemp("reference") / "study"))
    study("run", "--jobs", 1)
    return study


@pytest.fixture
def study(_pristine, tmp_path):
    return Study(shutil.copytree(_pristine.root, tmp_path / "study"))


@pytest.fixture
def finished(reference, tmp_path):
    return Study(shutil.copytree(reference.root, tmp_path / "study"))


@pytest.fixture(scope="session", autouse=True)
def _offline():
    """No test downloads anything: the landmark model comes from a package of the test extra."""
    models = distribution("face_recognition_models").locate_file("face_recognition_models/models")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SESSVAR_MODELS", str(models))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared():
    """Real data and reference files, which the project does not hold."""
    if not (folder := os.environ.get("SESSVAR_TEST_DATA")):
        pytest.skip("SESSVAR_TEST_DATA is not set")
    return Path(folder).resolve()
