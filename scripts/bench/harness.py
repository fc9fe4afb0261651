"""Real features and models to measure on, and ways to time things."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sessvar_cli.config.loading import load
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.models.gmm import GMM
from sessvar_cli.models.statistics import Sessions
from sessvar_cli.stages.runner import Runner
from sessvar_cli.stages.shards import Selection, batches, vectors_of
from sessvar_cli.systems.mixture import STATISTICS, statistics
from sessvar_cli.workspace.executors import Executor

MEASURED = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss, used.ru_utime + used.ru_stime); "
    "sys.exit(code)"
)
RELEASE = "fd8c998"  # 0.1.0


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    output: str
    cpu_seconds: float


@dataclass
class Bench:
    muct: Path
    scratch: Path
    executor: Executor
    bob: Path | None = None
    kaldi: Path | None = None
    speech: Path | None = None
    network: Path | None = None
    lfw: Path | None = None

    @property
    def arguments(self):
        return ["paper", "--data", self.muct, "--set", "database=muct", "--work", self.scratch / "muct"]

    def experiment(self, until="evaluate", **keys):
        config = load("paper", {"data": self.muct, "database": "muct", "work": self.scratch / "muct"} | keys)
        Runner(self.executor).run((experiment := Experiment(config)).stage(until))
        return experiment

    @cached_property
    def versions(self):
        """The folder to run each version in. Release 0.1.0 comes from this checkout's history, if it has one."""
        archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[2], capture_output=True)
        if archive.returncode:
            print("Release 0.1.0 is skipped: it needs the git history.")
            return {"this": self.scratch}
        release = self.scratch / "release"
        release.mkdir()
        subprocess.run(["tar", "x", "-C", release], input=archive.stdout, check=True)
        for name in ("configs", "protocols"):
            (release / name).rename(release / f"sessvar_{name}")
        return {"0.1.0": release, "this": self.scratch}

    @cached_property
    def ubm(self):
        return GMM.from_arrays(self.experiment("train-ubm").stage("train-ubm")[0].stored().read())

    @cached_property
    def features(self):
        """Of 256 images that the UBM has not seen."""
        test = self.experiment("extract").stage("extract")[1]
        return [vectors for index in range(4) for vectors in vectors_of(test.stored(index), range(64))]

    @cached_property
    def training(self):
        """The batches of training statistics, as the stages cut them."""
        isv = self.experiment("stats").stage("train-isv")[0]
        people = isv.step.people
        return [self._sessions(Selection.of(isv.sources, people[rows])) for rows in batches([*map(len, people)])]

    def in_bob(self, task, threads=1, **arrays):
        np.savez(self.scratch / "in.npz", **self.ubm.to_arrays() | arrays)
        command = [
            self.bob,
            Path(__file__).with_name("bob_side.py"),
            task,
            self.scratch / "in.npz",
            self.scratch / "out.npz",
        ]
        subprocess.run(
            command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": str(threads), "PYTHONWARNINGS": "ignore"}
        )
        return dict(np.load(self.scratch / "out.npz"))

    @staticmethod
    def _sessions(selection: Selection):
        return Sessions(statistics(selection.load(*STATISTICS)), selection.owner)


def sessvar(*arguments, **options):
    return python("-m", "sessvar_cli", *arguments, **options)


def python(*arguments, **options):
    """A real process's wall time and peak memory. A small go-between keeps this process's memory out of it."""
    command = [sys.executable, "-Sc", MEASURED, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise SystemExit(result.stderr)
    output, _, usage = result.stdout.rstrip().rpartition("\n")
    peak, cpu_seconds = map(float, usage.split())
    return Cost(time.perf_counter() - start, peak * 1024 / 1e9, output, cpu_seconds)


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.h5")) / 1e6


def fastest(function, repeats=3):
    """The result, and the least time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, min(times)


def difference(actual, expected):
    return np.linalg.norm(np.ravel(actual) - np.ravel(expected)) / np.linalg.norm(expected)


def table(title, *header):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)
