"""Users' other jobs, each on some input and on ten times as much."""

import shutil
from importlib.util import find_spec

import numpy as np

from bench.harness import python, row, sessvar, table

IN_PYTHON = "import sessvar_cli, sys; sessvar_cli.run(sys.argv[1], {'work': sys.argv[2]}).scores()"
PAIRS_IN_PYTHON = (
    "import sessvar_cli, sys; pairs = [line.split() for line in open(sys.argv[2])]; "
    "list(sessvar_cli.load(sys.argv[1]).verify_pairs(pairs))"
)


def jobs(bench):
    table("Other jobs", "Job", "Input", "Seconds", "Ten times the input", "Peak GB")
    for family in (embeddings, score_files, photos, recordings):
        small, large = (list(_in_folder(family, bench, times)) for times in (1, 10))
        for (name, size, first), (_, _, second) in zip(small, large, strict=True):
            row(name, size, first.seconds, second.seconds, second.gigabytes)


def _in_folder(family, bench, times):
    folder = bench.scratch / "growth"
    folder.mkdir()
    yield from family(bench, folder, times)
    shutil.rmtree(folder)


def embeddings(_, folder, times):
    """Ten vectors of 192 values for each person. Half of the people are in a list, with five trials for each vector."""
    rng, people = np.random.default_rng(0), 1000 * times
    ids = np.array([f"p{person}/{shot}" for person in range(people) for shot in range(10)])
    vectors = rng.normal(size=(people, 192)).repeat(10, 0) + 2 * rng.normal(size=(len(ids), 192))
    np.savez(folder / "vectors.npz", ids=ids, vectors=vectors.astype(np.float32))
    listed = len(ids) // 2
    pairs = [(i, i ^ 1) for i in range(listed)] + [
        (i, (i + 10 * step) % listed) for i in range(listed) for step in (1, 7, 99, 333)
    ]
    (folder / "trials.txt").write_text("".join(f"{int(a // 10 == b // 10)} {ids[a]} {ids[b]}\n" for a, b in pairs))
    size = f"{len(ids):,} embeddings, {len(pairs):,} trials"
    config = folder / "study/config.yaml"
    yield (
        "`init --trials`",
        size,
        sessvar("init", folder / "vectors.npz", "--trials", folder / "trials.txt", "-o", config.parent),
    )
    yield "`run`, with S-norm", "the same", sessvar("run", config)
    yield "`sessvar_cli.run`, from Python", "the same", python("-c", IN_PYTHON, config, folder / "again")
    yield "`run`, with PLDA", "the same", sessvar("run", config, "--set", "backend.scoring=plda")
    yield "`export --format ark`", "the same", sessvar("export", config, "--format", "ark", "-o", folder / "out")


def score_files(_, folder, times):
    """Two systems' scores in Kaldi's layout, with a key, among as many people as VoxCeleb1 has at ten times."""
    rng, people = np.random.default_rng(0), 125 * times
    trials = [(a, (a + step % 2 * step) % people, step) for a in range(people) for step in range(1, 2 * 124)]
    trials = [(a, b, f"{step}-{k}") for a, b, step in trials for k in range(2)]
    names = [f"m{a} p{b}-{step}" for a, b, step in trials]
    genuine = np.array([a == b for a, b, _ in trials])
    (folder / "key").write_text(
        "".join(f"{n} {'target' if g else 'nontarget'}\n" for n, g in zip(names, genuine, strict=True))
    )
    files = []
    for system in "ab":
        scores = 2 * genuine + rng.normal(size=len(names))
        (folder / system).write_text("".join(f"{n} {s:.6f}\n" for n, s in zip(names, scores, strict=True)))
        files += ["--dev", folder / system]
    options = [*files, "--trials", folder / "key", "--fuse"]
    yield (
        "`evaluate --fuse --metrics`",
        f"two files of {len(names):,} scores",
        sessvar("evaluate", *options, "--metrics"),
    )
    yield "`report`", "the same", sessvar("report", *options, "-o", folder / "report.html")


def photos(bench, folder, times):
    if not find_spec("dlib"):
        return
    samples = sorted(bench.experiment("preprocess").data.protocol.origins)
    people = sorted({sample.subject for sample in samples})[: 20 * times]
    files = []
    for person in people:
        (folder / "photos" / person).mkdir(parents=True)
        for number, sample in enumerate([one for one in samples if one.subject == person][:6]):
            files.append(shutil.copy(sample.file, folder / f"photos/{person}/{number}.jpg"))
    (folder / "pairs.txt").write_text("".join(f"{a} {b}\n" for a, b in zip(files[::2], files[1::2], strict=False)))
    config, model, gallery = folder / "study/config.yaml", folder / "model.h5", folder / "photos"
    yield "`init --annotate`", f"{len(files):,} photos", sessvar("init", gallery, "--annotate", "-o", config.parent)
    yield "`run`, with `faces`", "the same", sessvar("run", config)
    yield "`pack`", "the same", sessvar("pack", config, "-o", model)
    yield "`pack --site`", "the same", sessvar("pack", model, "--site", gallery, "-o", folder / "site.h5")
    yield "`identify`", "the same, as a gallery", sessvar("identify", model, "--gallery", gallery, "--probe", files[0])
    yield (
        "`verify_pairs`, from Python",
        "the same, in pairs",
        python("-c", PAIRS_IN_PYTHON, model, folder / "pairs.txt"),
    )


def recordings(bench, folder, times):
    if not (bench.speech and find_spec("soundfile")):
        return
    speakers = sorted({path.parent for path in bench.speech.rglob("*.flac")})[: 8 * times]
    for speaker in speakers:
        shutil.copytree(speaker, folder / "voices" / speaker.name)
    size = f"{len(list(folder.rglob('*.flac'))):,} recordings"
    config = folder / "study/config.yaml"
    yield "`init`", size, sessvar("init", folder / "voices", "-o", config.parent)
    yield "`run`, with `speech`", "the same", sessvar("run", config)
