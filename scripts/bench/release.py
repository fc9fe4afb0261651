"""Whole jobs, by this version and by release 0.1.0."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np

from bench.harness import megabytes, row, sessvar, table
from sessvar_cli.protocols import lists
from sessvar_cli.protocols.lists import Entry, Lists, Pair

SMALL = ["--set", "features.step=8", "--set", "ubm.components=8", "--set", "ubm.iterations=1"]
TRIALS_EACH = 5  # of a probe, as in VoxCeleb1-E


def first_run(bench):
    """It also leaves each version's kernels compiled for what follows."""
    table("A small run, in seconds", "Version", "First after an install", "Compiled", "Compiling")
    for version, folder in bench.versions.items():
        work = bench.scratch / "compared"
        arguments = ["run", *bench.arguments[:5], "--work", work, *SMALL]
        fresh = os.environ | {"NUMBA_CACHE_DIR": str(bench.scratch / f"numba-{version}")}
        times = []
        for environment in (None, fresh, fresh):
            times.append(sessvar(*arguments, cwd=folder, env=environment).seconds)
            shutil.rmtree(work)
        row(version, *times[1:], times[1] - times[2])


def recipes(bench):
    first_run(bench)
    table("Whole runs on MUCT", "Recipe", "Version", "Seconds", "Peak GB", "Work folder, GB", "Eval HTER")
    for recipe in ("paper", "faces"):
        for version, folder in bench.versions.items():
            work = bench.scratch / "compared"
            cost = sessvar("run", recipe, *bench.arguments[1:5], "--work", work, "--json", cwd=folder)
            (hter,) = [one["eval_hter"] for one in json.loads(cost.output) if one["selected"]]
            row(f"`{recipe}`", version, cost.seconds, cost.gigabytes, megabytes(work) / 1e3, hter)
            shutil.rmtree(work)


def listed_trials(bench):
    """The shape of VoxCeleb1-E with tiny models, and then models of ISV's size that do not fit in memory."""
    table(
        "`score` on listed trials",
        *("Models and probes, each", "Trials", "Bytes a model", "Version", "Seconds", "CPU seconds", "Peak GB", "MB"),
    )
    for count, components, dims in ((25_000, 4, 8), (100_000, 4, 8), (15_000, 512, 44), (30_000, 512, 44)):
        folder = bench.scratch / "listed"
        options = [*listed_study(folder, count, dims), "--set", f"ubm.components={components}"]
        for version, place in bench.versions.items():
            sessvar("run", *options, "--until", "enroll", cwd=place)
            cost = sessvar("score", *options, cwd=place)
            sizes = (f"{size:,}" for size in (count, TRIALS_EACH * count, 4 * components * dims))
            row(*sizes, version, cost.seconds, cost.cpu_seconds, cost.gigabytes, megabytes(folder / "work/score"))
            shutil.rmtree(folder / "work")
        shutil.rmtree(folder)


def checking(bench):
    folder = bench.scratch / "checked"
    options = [*listed_study(folder, 100_000, dims=8, paired=False), "--set", "ubm.components=4"]
    paths = sorted(map(str, folder.glob("data/*/*.npy")))
    table(f"`check` on {len(paths):,} small files", "Program", "Seconds", "CPU seconds", "Peak GB")
    for name, read in {"A loop that reads the bytes": _bytes_of, "A loop of `numpy.load`": np.load}.items():
        start, used = time.perf_counter(), time.process_time()
        for path in paths:
            read(path)
        row(name, time.perf_counter() - start, time.process_time() - used, "")
    for version, place in bench.versions.items():
        cost = sessvar("check", *options, cwd=place)
        row(version, cost.seconds, cost.cpu_seconds, cost.gigabytes)
    shutil.rmtree(folder)


def many_trials(bench):
    """2,500 models against 20,000 probes, with tiny features so that only the trials are large."""
    folder = bench.scratch / "trials"
    listed = _people(folder, 2_500, shots=9, dims=8)
    listed.entries |= dict.fromkeys((f"train/{lists.T_MODELS}", f"train/{lists.Z_PROBES}"), listed.entries[lists.TRAIN])
    options = [*_study(folder, listed), "--set", "ubm.components=4"]
    sessvar("run", *options, "--until", "enroll")
    table("50 million trials", "Command", "Version", "Seconds", "Peak GB")
    for stage in ("score", "znorm", "evaluate"):
        cost = sessvar(stage, *options, *["--json"] * (stage == "evaluate"))
        row(f"`{stage}`", "this", *cost[:2])
    result = json.loads(cost.output)[0]
    assert result["dev_genuine"] + result["dev_impostor"] == 50_000_000
    for version, place in bench.versions.items():
        output = folder / "export"
        sessvar("run", *options, "--set", "norm=none", cwd=place)
        writing = sessvar("export", *options, "--set", "norm=none", "--format", "4col", "-o", output, cwd=place)
        row("`export` as 4 columns", version, *writing[:2])
        reading = sessvar("evaluate", "--dev", output / "gmm-none/scores-dev.4col", cwd=place)
        row("`evaluate --dev FILE`", version, *reading[:2])
        shutil.rmtree(output)
    shutil.rmtree(folder)


def listed_study(folder, count, dims, paired=True):
    """Each probe meets its own model and, if `paired`, four at random; else only the next. Returns the arguments."""
    listed = _people(folder, count, shots=2, dims=dims)
    rng = np.random.default_rng(0)
    steps = [
        [0, *(1 + rng.choice(count - 1, TRIALS_EACH - 1, replace=False))] if paired else [0, 1] for _ in range(count)
    ]
    listed.pairs["dev"] = [
        Pair(str((person + step) % count), _path(person, 1)) for person in range(count) for step in steps[person]
    ]
    return [*_study(folder, listed), "--set", "norm=none"]


def _people(folder, count, shots, dims):
    """Feature files of dev's people, who enrol with their first, and of 150 more who train."""
    rng, listed = np.random.default_rng(0), Lists()
    for person in range(count + 150):
        (folder / "data" / _path(person, 0)).parent.mkdir(parents=True, exist_ok=True)
        centre = rng.normal(size=dims)
        for shot in range(shots):
            np.save(
                folder / "data" / _path(person, shot), (centre + 2 * rng.normal(size=(20, dims))).astype(np.float32)
            )
            name = lists.TRAIN if person >= count else f"dev/{lists.PROBES if shot else lists.MODELS}"
            listed.add(name, Entry(_path(person, shot), str(person)))
    return listed


def _path(person, shot):
    return f"{person // 100}/{person}-{shot}.npy"


def _study(folder, listed):
    lists.write(listed, folder / "protocol")
    places = ["--data", folder / "data", "--protocol", folder / "protocol", "--work", folder / "work"]
    return ["paper", *places, "--system", "gmm", "--set", "modality=features"]


def _bytes_of(path):
    return Path(path).read_bytes()
