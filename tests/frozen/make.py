"""Freeze the installed release of sessvar: `python make.py` writes VERSION.tar.xz beside this script.

The archive holds, all from synthetic data:

    study/          a finished work folder, with its data, protocol and config, and the rows that the release gave
    packed/NAME/    model.h5, the files of one enrolment and two probes, and the decisions that the release gave

An archive is made once, at its release. tests/test_frozen.py opens each with every later version.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
import soundfile
import yaml
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

import sessvar_cli

SHOTS = 6
PEOPLE = {"train": range(8), "dev": range(8, 12), "eval": range(12, 16)}
ENROLLED, PROBES = [(9, 0), (9, 1)], [(9, 4), (10, 5)]  # (person, shot)

SMALL = {
    "data": "data",
    "protocol": "protocol",
    "work": "work",
    "ubm": {"components": 4, "iterations": 3, "kmeans_iterations": 2},
    "isv": {"n_x": 3, "iterations": 2},
    "jfa": {"n_x": 2, "n_y": 2, "iterations": 2},
    "ivector": {"dimensions": 5, "iterations": 2},
    "net": {"width": 8, "epochs": 2, "frames": 32},
    "cohort": {"from_other_group": True},
    "evaluation": {"resamples": 100},
}
FACES = SMALL | {
    "cropped": True,
    "face": {"height": 20, "width": 16, "eye_row": 6, "eye_distance": 8},
    "features": {"block_size": 4, "n_dct": 6, "step": 2},
    "variants": {"placed": {"system": "isv", "face": {"tan_triggs": False}, "features": {"position": 2}}},
}
SPEECH = SMALL | {"modality": "speech", "audio": {"bands": 16, "cepstra": 8, "mean_norm": False}}


def texture(person: int, shot: int, shape: tuple[int, ...], grain: float) -> np.ndarray:
    """A person's pattern, under a session's."""
    own = np.random.default_rng([person]).normal(size=shape)
    session = np.random.default_rng([person, shot, 1]).normal(size=shape)
    smooth = gaussian_filter(own + 0.4 * session, grain, axes=(0, 1))
    return (128 + 40 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


def crop(path: Path, person: int, shot: int) -> None:
    Image.fromarray(texture(person, shot, (20, 16), 1.0)).save(path)


def larger_crop(path: Path, person: int, shot: int) -> None:
    Image.fromarray(texture(person, shot, (47, 39), 2.0)).save(path)


def colour_photo(path: Path, person: int, shot: int) -> None:
    Image.fromarray(texture(person, shot, (64, 56, 3), 2.0)).save(path)


def eyes(person: int, shot: int) -> list[float]:
    """Tilted, and between pixels."""
    jitter = np.random.default_rng([person, shot, 2]).uniform(-1, 1, 4)
    return (np.array([19, 22, 37, 23]) + jitter).round(2).tolist()


def recording(path: Path, person: int, shot: int) -> None:
    """Three syllables of a buzz, through a filter that belongs to the speaker."""
    rng, time = np.random.default_rng([person, shot]), np.arange(12000) / 16000
    pitch = 100 + 6 * person + rng.uniform(-10, 10)
    buzz = (time * pitch) % 1 - 0.5 + 0.1 * rng.normal(size=len(time))
    tract = np.random.default_rng(person).normal(size=12) + 0.3 * rng.normal(size=12)
    wave = lfilter(tract, 1, buzz) * np.sin(4 * np.pi * time) ** 2
    soundfile.write(path, 0.5 * wave / np.abs(wave).max() + 1e-3 * rng.normal(size=len(time)), 16000)


def vectors(path: Path, person: int, shot: int) -> None:
    centre = np.random.default_rng([person]).normal(size=5)
    np.save(path, (0.4 * centre + np.random.default_rng([person, shot, 1]).normal(size=(40, 5))).astype(np.float32))


class Study:
    """Writes the samples, the protocol and the config."""

    def __init__(self, root: Path, write: Callable[[Path, int, int], None], suffix: str, config: dict) -> None:
        self.root, self.suffix = root, suffix
        self.with_eyes = write is colour_photo
        for person in range(16):
            (root / f"data/p{person:02}").mkdir(parents=True)
            for shot in range(SHOTS):
                write(root / "data" / self.name(person, shot), person, shot)
        self._list("train", "for_background_model", range(SHOTS))
        for group in ("dev", "eval"):
            self._list(group, "for_enrolling", range(2))
            self._list(group, "for_probing", range(2, SHOTS))
        (root / "config.yaml").write_text(yaml.safe_dump(config))

    def name(self, person: int, shot: int) -> str:
        return f"p{person:02}/{shot}{self.suffix}"

    def run(self, command: str, *options: str) -> str:
        words = [sys.executable, "-m", "sessvar_cli", command, "config.yaml", *options]
        return subprocess.check_output(words, cwd=self.root, text=True)

    def _list(self, part: str, name: str, shots: range) -> None:
        rows = [["path", "subject_id", *(["reye_x", "reye_y", "leye_x", "leye_y"] if self.with_eyes else [])]]
        for person in PEOPLE[part]:
            for shot in shots:
                rows.append([self.name(person, shot), f"p{person:02}", *(eyes(person, shot) if self.with_eyes else [])])
        path = self.root / "protocol" / part / f"{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def freeze_work(root: Path) -> None:
    systems = ["gmm", "mrh", "isv", "jfa", "plda", "placed", "fusion"]
    study = Study(root, crop, ".png", FACES | {"systems": systems, "fusion": {"systems": ["isv", "placed"]}})
    (root / "run.json").write_text(study.run("run", "--json", "--jobs", "1"))
    (root / "sweep.json").write_text(study.run("sweep", "--system", "isv", "--grid", "isv.n_x=2,3", "--json"))
    (root / "results.json").write_text(study.run("results", "--json"))
    (root / "work/.sessvar-sources.json").unlink(missing_ok=True)  # a cache, by this machine's paths


def freeze_model(study: Study, folder: Path) -> None:
    folder.mkdir(parents=True)
    for seed in count():  # until dev selects the normalised row, so that the model holds a cohort
        (folder / "model.h5").unlink(missing_ok=True)
        if "norm none" not in study.run("pack", "--jobs", "1", "--set", f"seed={seed}", "-o", str(folder / "model.h5")):
            break

    def copied(person: int, shot: int) -> dict:
        name = f"{person}-{shot}{study.suffix}"
        shutil.copy(study.root / "data" / study.name(person, shot), folder / name)
        return {"file": name, "eyes": eyes(person, shot) if study.with_eyes else None}

    def source(sample: dict) -> object:
        return (folder / sample["file"], tuple(sample["eyes"])) if sample["eyes"] else folder / sample["file"]

    model = sessvar_cli.load(folder / "model.h5")
    references, probes = [copied(*one) for one in ENROLLED], [copied(*one) for one in PROBES]
    person = model.enroll(*map(source, references))
    for probe in probes:
        probe.update(model.verify(person, source(probe))._asdict())
    expected = {"threshold": model.threshold, "enroll": references, "probes": probes}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


MODELS = {
    "isv-photos": (colour_photo, ".png", FACES | {"cropped": False, "systems": ["isv"]}),
    "fusion-resized": (
        larger_crop,
        ".png",
        FACES | {"systems": ["fusion"], "fusion": {"systems": ["gmm", "mrh", "jfa", "placed"]}, "norm": "s"},
    ),
    "plda-speech": (recording, ".wav", SPEECH | {"systems": ["plda"], "norm": "as"}),
    "isv-features": (vectors, ".npy", SMALL | {"modality": "features", "systems": ["isv"]}),
    "ovp-speech": (recording, ".wav", SPEECH | {"systems": ["ovp"]}),
    "xvector-faces": (crop, ".png", FACES | {"systems": ["xvector"]}),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        freeze_work(scratch / "study")
        for name, (write, suffix, config) in MODELS.items():
            freeze_model(Study(scratch / name, write, suffix, config), scratch / "packed" / name)
        with tarfile.open(Path(__file__).with_name(f"{sessvar_cli.__version__}.tar.xz"), "w:xz") as archive:
            for name in ("study", "packed"):
                archive.add(scratch / name, name, filter=anonymous)


if __name__ == "__main__":
    main()
