"""The real commands, from start to exit."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

import sessvar_cli
from bench.harness import fastest, row, sessvar, table
from sessvar_cli.frontend import filterbanks
from sessvar_cli.modalities.speech import audio
from sessvar_cli.protocols import lists
from sessvar_cli.protocols.lists import Entry, Lists
from sessvar_cli.workspace import files

STAGES = ("preprocess", "train-ubm", "stats", "train-isv", "enroll", "score", "znorm", "evaluate")


def whole_runs(bench):
    table("Whole commands on MUCT", "Command", "Seconds", "Peak GB")
    shutil.rmtree(bench.scratch / "muct", ignore_errors=True)
    paper, faces, page = (
        bench.arguments,
        ["faces", *bench.arguments[1:5], "--work", bench.scratch / "faces"],
        bench.scratch / "report.html",
    )
    for name, arguments in {
        "`run paper`, from JPEGs to the table": ["run", *paper],
        "`run`, up to date": ["run", *paper],
        "`status`": ["status", *paper],
        "`--help`": ["--help"],
        "`check`": ["check", *paper],
        "`sweep` of ISV's seven sizes": ["sweep", *paper, "--grid", "isv.n_x=5,10,20,40,80,160,320"],
        "`analyze`": ["analyze", *paper],
        "`report`": ["report", *paper, "-o", page],
        "`export`, 8 systems and norms": ["export", *paper, "-o", bench.scratch / "export"],
        "`show`": ["show", *paper],
        "`run faces`, from JPEGs to the table": ["run", *faces],
        "`pack faces`": ["pack", *faces, "-o", bench.scratch / "model.h5"],
    }.items():
        row(name, *sessvar(*arguments)[:2])
    models = {"faces": bench.scratch / "model.h5"}
    if bench.network:
        keys = ["--set", f"pretrained.model={bench.network}", "--set", "pretrained.input=dlib", "--system", "fusion"]
        models["faces-pretrained"] = bench.scratch / "network.h5"
        cost = sessvar("pack", "faces-pretrained", *faces[1:], *keys, "-o", models["faces-pretrained"])
        row("`pack faces-pretrained` with dlib's ResNet, after `run faces`", *cost[:2])
    shutil.rmtree(bench.scratch / "faces")
    _probes(bench, models)


def _probes(bench, models):
    table("One probe through a loaded model, from JPEG to decision, in ms", "Model", "Eyes given", "Eyes detected")
    group = bench.experiment().data.protocol.groups["dev"]
    samples = [sample for template in (group.models[0], *group.probes[:40]) for sample in template.samples]
    enrolled, *probes = ((sample.file, sample.marks) for sample in samples)

    def milliseconds(model, sources):
        person = model.enroll(enrolled)
        _, seconds = fastest(lambda: [model.verify(person, source) for source in sources])
        return 1e3 * seconds / len(sources)

    for name, path in models.items():
        model = sessvar_cli.load(path)
        detected = milliseconds(model, [file for file, _ in probes]) if find_spec("dlib") else ""
        row(f"`{name}`", milliseconds(model, probes), detected)


def front_end(bench):
    """Against a program that only decodes the images and writes as many bytes, with the same syncs."""
    experiment = bench.experiment("extract")
    paths = [sample.file for sample in experiment.data.protocol.origins]
    table(
        f"The front end on {len(paths):,} images, in seconds", "Stage", "sessvar", "Decoding and writing alone", "Ratio"
    )

    def write(job):
        with (bench.scratch / f"{job[0]}.bytes").open("wb") as file:
            file.write(memoryview(filler)[: job[1]])
            os.fsync(file.fileno())

    def decode(path):
        Image.open(path).load()

    totals, filler = np.zeros(2), np.random.default_rng(0).bytes(50 << 20)
    for stage in ("preprocess", "extract"):
        sizes = list(enumerate(size for artifact in experiment.stage(stage) for size in artifact.sizes.values()))
        floor = fastest(lambda s=sizes: list(bench.executor.map(write, s)), 1)[1]
        for path in [*bench.scratch.glob("*.bytes"), *(bench.scratch / "muct" / stage).glob("*/*")]:
            path.unlink()
        floor += fastest(lambda: list(bench.executor.map(decode, paths)), 2)[1] if stage == "preprocess" else 0
        ours = sessvar(stage, *bench.arguments).seconds
        row(f"`{stage}`", ours, floor, ours / floor)
        totals += ours, floor
    row("Both", *totals, totals[0] / totals[1])
    row("Of each command, start-up with nothing to do", sessvar("extract", *bench.arguments).seconds, "", "")


def shapes(bench):
    table("Other shapes on MUCT: each stage's command, in seconds", "Settings", "Stages")
    bench.experiment()
    for keys, system, stages in (
        (["features.block_size=20", "features.n_dct=65"], "gmm", STAGES[1:3]),
        (["ubm.components=64"], "gmm", STAGES[1:3]),
        (["ubm.components=2048"], "gmm", STAGES[1:3]),
        (["isv.n_x=320"], "isv", STAGES[3:6]),
        ([], "mrh", STAGES[4:6]),
    ):
        options = [*bench.arguments, "--system", system, *(word for key in keys for word in ("--set", key))]
        row(
            ", ".join(keys) or system,
            ", ".join(f"`{stage}` {sessvar(stage, *options, '--force').seconds:.1f}" for stage in stages),
        )
    options = [*bench.arguments, "--system", "isv", "--set", "scoring=exact"]
    seconds = sessvar("score", *options, "--shard", "0/40").seconds
    paths = Path(sessvar("path", "score", *options).output).glob("*.h5")
    arrays = [files.read(path)[1] for path in paths]
    trials = sum(part["scores"].size + part["cohort_scores"].size for part in arrays)
    row("isv, scoring=exact", f"`score` {seconds:.1f} for {trials:,} trials: {1e3 * seconds / trials:.2f} ms each")


def at_scale(bench):
    """24,000 perturbed MUCT images, half for training, and the trial counts of Multi-PIE or more."""
    samples, folder = sorted(bench.experiment("preprocess").data.protocol.origins), bench.scratch / "large"
    (folder / "data").mkdir(parents=True, exist_ok=True)
    listed, subjects = Lists(), sorted({sample.subject for sample in samples})
    own = {subject: [sample for sample in samples if sample.subject == subject] for subject in subjects}

    def perturb(job):
        name, sample, seed = job
        rng = np.random.default_rng(seed)
        Image.open(sample.file).point(
            [min(255, int(gain * v)) for gain in rng.uniform(0.8, 1.1, 3) for v in range(256)]
        ).save(folder / "data" / name, quality=int(rng.integers(50, 80)))
        return tuple(np.add(sample.marks, rng.normal(size=4)).round(2).tolist())

    plan = [("train", 200, 60), ("dev", 64, 94), ("eval", 64, 94)]
    people = [(part, shots) for part, count, shots in plan for _ in range(count)]
    jobs = [
        (f"{person}-{shot}.jpg", (mine := own[subjects[person % len(own)]])[shot % len(mine)], [person, shot])
        for person, (_, shots) in enumerate(people)
        for shot in range(shots)
    ]
    for (name, _, (person, shot)), eyes in zip(jobs, bench.executor.map(perturb, jobs), strict=True):
        part = people[person][0]
        listed.add(
            lists.TRAIN if part == "train" else f"{part}/{lists.PROBES if shot else lists.MODELS}",
            Entry(name, str(person), eyes=eyes),
        )
    listed.take_cohorts_from_other_group()
    lists.write(listed, folder / "protocol")
    options = ["--system", "isv", "--set", "isv.n_x=160"]
    large = ["paper", "--data", folder / "data", "--protocol", folder / "protocol", "--work", folder / "work", *options]
    table(
        f"{len(jobs):,} images and {2 * 64 * 64 * 93:,} trials, ISV with n_x = 160 and ZT-norm",
        "Stage",
        "Seconds",
        "ms per image",
        "The same on MUCT",
        "Peak GB",
        "kB written per image",
    )
    for stage in STAGES:
        small, cost = sessvar(stage, *bench.arguments, *options, "--force"), sessvar(stage, *large)
        written = sum(path.stat().st_size for path in (folder / "work" / stage).glob("*/*"))
        row(
            f"`{stage}`",
            cost.seconds,
            1e3 * cost.seconds / len(jobs),
            1e3 * small.seconds / len(samples),
            cost.gigabytes,
            written / 1e3 / len(jobs),
        )
    for command, extra in (
        ("status", []),
        ("report", ["-o", folder / "r.html"]),
        ("export", ["-o", folder / "export"]),
        ("pack", ["-o", folder / "m.h5"]),
        ("gc", []),
    ):
        cost = sessvar(command, *large, *extra)
        row(f"`{command}`", cost.seconds, "", "", cost.gigabytes, "")
    shutil.rmtree(folder)


def speech_features(bench):
    table("64 log filterbanks on one core", "Toolkit", "Times real time", "Times ours", "Largest difference")
    if not (bench.speech and find_spec("soundfile") and find_spec("kaldi_native_fbank")):
        row("skipped: needs --speech, the audio extra and kaldi-native-fbank", "", "", "")
        return
    import kaldi_native_fbank as knf

    waves = [audio.decode(path.read_bytes()).wave for path in sorted(bench.speech.rglob("*.flac"))[:300]]
    options, scaled = knf.FbankOptions(), [(32768 * wave).tolist() for wave in waves]
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 64

    def compute(wave):
        (computer := knf.OnlineFbank(options)).accept_waveform(filterbanks.RATE, wave)
        return computer

    mine, ours = fastest(lambda: [filterbanks.filterbanks(wave, 64)[0] for wave in waves])
    computers, theirs = fastest(lambda: list(map(compute, scaled)))
    apart = max(
        np.abs(one - [computer.get_frame(i) for i in range(len(one))]).max()
        for one, computer in zip(mine, computers, strict=True)
    )
    duration = sum(map(len, waves)) / filterbanks.RATE
    row("sessvar", f"{duration / ours:,.0f}", 1.0, "")
    row("kaldi-native-fbank", f"{duration / theirs:,.0f}", theirs / ours, f"{apart:.0e}")
