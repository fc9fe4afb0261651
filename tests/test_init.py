"""`init`: fair splits, folds, trial lists and embeddings, and what it leaves out."""

import os
import shutil
from collections import Counter

import numpy as np
import pytest
from conftest import SHOTS, face, sessvar
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from test_other_systems import write_network

from sessvar_cli.config import loading
from sessvar_cli.experiments import dataset, footprint
from sessvar_cli.protocols import lists, splitting
from sessvar_cli.protocols.lists import MODELS, PROBES, TRAIN, Entry

EYES = "path,reye_x,reye_y,leye_x,leye_y"


def init(source, folder, *arguments):
    """What it said and the lists that it wrote, which `check` must accept."""
    output = sessvar("init", source, "-o", folder, "--jobs", 1, *arguments).output
    assert "No problems" in sessvar("check", folder / "config.yaml", "--jobs", 1).stdout
    return output, lists.read(folder / "protocol")


def refusal(source, folder, *arguments):
    message = sessvar("init", source, "-o", folder, *arguments, fails=True).stderr
    assert not folder.exists()
    return message


def paths(listed):
    return {entry.path for entry in listed.rows()}


def people(listed, *names):
    return {entry.subject for name, entries in listed.entries.items() if name.startswith(names) for entry in entries}


def trials(listed, group):
    return [(pair.model, pair.probe) for pair in listed.pairs[group]]


def test_copies_broken_files_and_other_files_are_left_out_and_named(study, tmp_path):
    shutil.copy(study.data / "p01/0.png", study.data / "p01/copy.png")
    shutil.copy(study.data / "p02/0.png", study.data / "p03/whose.png")
    (study.data / "p04/0.png").write_bytes(b"no image")
    (study.data / "p05/phone.heic").touch()
    Image.fromarray(face(6, 99)).save(study.data / "p06/web.webp")
    output, listed = init(study.data, tmp_path / "a", "--cropped")
    left_out = {"p01/copy.png", "p02/0.png", "p03/whose.png", "p04/0.png", "p05/phone.heic"}
    assert paths(listed) == {str(path.relative_to(study.data)) for path in study.data.glob("*/*")} - left_out
    assert all(name in output for name in left_out)
    assert output.count("optimistic") == 1


def test_nothing_but_copies_is_too_little(study, tmp_path):
    for path in study.data.glob("*/[1-9].png"):
        shutil.copy(path.with_stem("0"), path)
    assert "a copy of p00/0.png" in refusal(study.data, tmp_path / "a", "--cropped")


def eye_table(study, path, wanted):
    names = sorted(str(one.relative_to(study.data)) for one in study.data.glob("*/*.png"))
    path.write_text("\n".join([EYES, *(f"{name},6,8,14,8" for name in names if wanted(name))]))
    return path


def test_too_few_eyes_for_any_trial_are_refused_before_training(study, tmp_path):
    one_each = eye_table(study, tmp_path / "few.csv", lambda name: name.endswith("/0.png"))
    assert "no genuine trial that can be" in refusal(study.data, tmp_path / "a", "--annotations", one_each)
    init(study.data, tmp_path / "b", "--cropped")
    settings = ("--set", "cropped=false", "--set", "skip_unreadable=true", "--set", f"annotations={one_each}")
    for command in ("check", "run"):
        assert "lack eye positions" in sessvar(command, tmp_path / "b/config.yaml", *settings, fails=True).output


def test_a_broken_file_without_eyes_is_left_out(study, tmp_path):
    (study.data / "p04/0.png").write_bytes(b"no image")
    eyes = eye_table(study, tmp_path / "eyes.csv", lambda name: name != "p04/0.png")
    output, listed = init(study.data, tmp_path / "a", "--annotations", eyes)
    assert "p04/0.png" not in paths(listed)
    assert "as unusable: p04/0.png" in output


def test_a_sample_of_unknown_session_neither_enrols_nor_probes(rng, caplog):
    sessions = ("", "monday", "friday")
    entries = [Entry(f"{who}-{one}", f"p{who}", extra={"session": one}) for who in range(12) for one in sessions]
    listed = splitting.split(entries, rng)
    tested = [entry for name, own in listed.entries.items() if not name.startswith("train") for entry in own]
    assert {entry.extra["session"] for entry in tested} == {"monday", "friday"}
    assert "unknown session" in caplog.text


def test_a_cohort_share_that_no_system_uses_is_named(study):
    assert "cohort.top changes nothing" in study("run", "--system", "gmm", "--jobs", 1, cohort__top=0.3).stderr


def test_twins_and_swapped_eyes_are_refused(study, tmp_path):
    (tmp_path / "eyes.csv").write_text(f"{EYES}\np00/0.png,26,12,10,12\n")
    assert "swapped" in refusal(study.data, tmp_path / "a", "--annotations", tmp_path / "eyes.csv")
    (study.data / "p01").rename(study.data / "p00 ")
    assert "the same person" in refusal(study.data, tmp_path / "a", "--cropped")


def test_names_that_a_list_cannot_hold_as_they_are(study, tmp_path):
    (study.data / "p00").rename(study.data / os.fsdecode(b"Zo\xeb"))
    (study.data / "p01").rename(study.data / " a\\b")
    (study.data / "p02").rename(study.data / "007")
    (study.data / "p03").rename(study.data / "7")
    _, listed = init(study.data, tmp_path / "a", "--cropped")
    assert {"Zo%EB/0.png", "%20a%5Cb/0.png", "007/0.png", "7/0.png"} <= paths(listed)


def test_faces_without_eyes_stay_as_failures_to_acquire_and_never_enrol(study, tmp_path):
    rows = [f"p{person:02}/{shot}.png,10,12,26,12" for person in range(16) for shot in range(2)]
    (tmp_path / "eyes.csv").write_text("\n".join([EYES, *rows]))
    output, listed = init(study.data, tmp_path / "a", "--annotations", tmp_path / "eyes.csv")
    assert "128 of the samples" in output
    assert "failures to acquire" in output
    assert len(listed.entries[f"eval/{PROBES}"]) == 4 * (SHOTS - 1)
    assert all(entry.eyes for name in (f"dev/{MODELS}", "train/for_znorm") for entry in listed.entries[name])


def test_the_recipe_shrinks_to_a_small_training_set(tmp_path, rng):
    for person in range(8):
        (tmp_path / f"data/p{person}").mkdir(parents=True)
        for shot in range(2):
            np.save(tmp_path / f"data/p{person}/{shot}.npy", rng.normal(size=(50, 4)))
    output, _ = init(tmp_path / "data", tmp_path / "a")
    assert "sets isv.n_x to auto" in output
    assert loading.load(str(tmp_path / "a/config.yaml")).isv.n_x == "auto"


@pytest.mark.parametrize("by", ["folders", "column"])
def test_no_probe_shares_a_session_with_its_enrolment(study, tmp_path, by):
    sessions = {
        path: "only" if path.parent.name == "p00" else f"day{int(path.stem) % 3}" for path in study.data.glob("*/*")
    }
    if by == "column":
        rows = [f"{path.relative_to(study.root)},{path.parent.name},{day}" for path, day in sessions.items()]
        (source := study.root / "all.csv").write_text("\n".join(["path,subject_id,session", *rows]))
    else:
        source = study.data
        for path, day in sessions.items():
            (path.parent / day).mkdir(exist_ok=True)
            path.rename(path.parent / day / path.name)
    output, listed = init(source, tmp_path / "a", "--cropped")
    for group in lists.GROUPS:
        models, probes = (
            {(e.subject, e.extra["session"]) for e in listed.entries[f"{group}/{r}"]} for r in (MODELS, PROBES)
        )
        assert (len(models), len(probes), models & probes) == (4, 8, set())
    assert "one session, and only train: p00" in output
    assert "sharing a session" in output
    assert "optimistic" not in output


@given(st.lists(st.integers(2, 6), min_size=12, max_size=30), st.integers(2, 5), st.integers(0, 9))
def test_folds_test_everyone_once_and_nobody_dominates(counts, folds, seed):
    counts = [200, 1, *counts]
    entries = [Entry(f"p{person}/{shot}", f"p{person}") for person, count in enumerate(counts) for shot in range(count)]
    tested = Counter()
    for fold in splitting.split(entries, np.random.default_rng(seed), folds).folds.values():
        train, dev, test = (people(fold, name) for name in ("train", "dev", "eval"))
        assert len(train) + len(dev) + len(test) == len(train | dev | test) == len(counts)
        assert min(len(train), len(dev), len(test)) >= 2
        tested.update(entry.subject for entry in fold.entries[f"eval/{PROBES}"])
    assert 0 < tested.pop("p0") <= 8
    assert tested.keys() == {f"p{person}" for person in range(2, len(counts))}


def test_spellings_of_one_session_are_one_session(rng):
    days = ("1", "1.0", "01", "Monday", "monday ")
    entries = [Entry(f"{p}-{day}", f"p{p}", extra={"session": day}) for p in range(8) for day in days]
    listed = splitting.split(entries, rng)
    numbered = {entry.subject: "1" in entry.extra["session"] for entry in listed.entries[f"dev/{MODELS}"]}
    assert all(("1" in e.extra["session"]) != numbered[e.subject] for e in listed.entries[f"dev/{PROBES}"])


def test_folds_are_written_and_what_is_left_out_is_said(study, tmp_path):
    for shot in range(SHOTS, 60):
        Image.fromarray(face(0, shot)).save(study.data / f"p00/{shot}.png")
    output, listed = init(study.data, tmp_path / "a", "--cropped", "--folds", 4)
    assert list(listed.folds) == ["fold-01", "fold-02", "fold-03", "fold-04"]
    assert "no person dominates: 45 of p00" in output
    assert "Lower --folds" in refusal(study.data, tmp_path / "b", "--cropped", "--folds", 9)


PAIRS = [(a, b) for a in range(4) for b in range(4)]


def test_a_voxceleb_list_is_eval_and_its_ids_survive(study, tmp_path):
    (root := tmp_path / "corpus").mkdir()
    study.data.rename(root / "png")
    expected = [(f"p{a:02}/0.png", f"p{b:02}/1.png") for a, b in PAIRS]
    lines = [f"{int(a == b)} {model} {probe}" for (a, b), (model, probe) in zip(PAIRS, expected, strict=True)]
    (key := tmp_path / "trials.txt").write_text("\n".join([*lines, "1 p00/0.png p00/0.png"]))
    output, listed = init(root, tmp_path / "a", "--cropped", "--trials", key)
    assert trials(listed, "eval") == expected
    assert people(listed, "eval") == {"p00", "p01", "p02", "p03"}
    assert (len(people(listed, "dev")), len(people(listed, "train"))) == (4, 8)
    assert "p00/0.png against p00/0.png" in output
    key.write_text("\n".join([*lines, "1 p00/2.png p01/2.png"]))
    assert "p00/2.png against p01/2.png contradicts" in refusal(root, tmp_path / "b", "--cropped", "--trials", key)
    key.write_text("\n".join([*lines, "1 p00/0.png p00/gone.png"]))
    assert "1 of the 17 trials" in refusal(root, tmp_path / "b", "--cropped", "--trials", key)


def test_a_broken_file_of_a_listed_trial_is_a_failure_to_acquire(study, tmp_path):
    (study.data / "p00/1.png").write_bytes(b"no image")
    (key := tmp_path / "key").write_text("".join(f"{int(a == b)} p{a:02}/0 p{b:02}/1\n" for a, b in PAIRS))
    output, listed = init(study.data, tmp_path / "a", "--cropped", "--trials", key)
    assert len(trials(listed, "eval")) == len(PAIRS)
    assert "failures to acquire" in output


def test_a_kaldi_folders_own_trials_enrol_speakers(study, tmp_path):
    files = {f"{path.parent.name}-{path.stem}": path for path in sorted(study.data.glob("*/*"))}
    (folder := tmp_path / "kaldi").mkdir()
    (folder / "wav.scp").write_text("".join(f"{name} {path}\n" for name, path in files.items()))
    (folder / "utt2spk").write_text("".join(f"{name} spk{name[1:3]}\n" for name in files))
    expected = [(f"spk{a:02}", f"p{b:02}-9") for a, b in PAIRS]
    labels = ["target" if a == b else "nontarget" for a, b in PAIRS]
    (folder / "trials").write_text(
        "".join(f"{m} {p} {label}\n" for (m, p), label in zip(expected, labels, strict=True))
    )
    _, listed = init(folder, tmp_path / "a", "--cropped")
    assert trials(listed, "eval") == expected
    assert [entry.key for entry in listed.entries[f"eval/{MODELS}"]][: SHOTS - 1] == [
        f"p00-{shot}" for shot in range(9)
    ]
    output, listed = init(folder, tmp_path / "b", "--cropped", "--folds", 1)
    assert "trials is not used" in output
    assert not listed.pairs


def lfw_like(study, folds):
    """Four people in a fold, with two pairs of each class."""
    for path in list(study.data.glob("*/*")):
        path.rename(path.with_stem(f"{path.parent.name}_{int(path.stem) + 1:04}"))
    lines = [f"{folds}\t2"]
    for fold in range(folds):
        a, b, c, d = (f"p{4 * fold + person:02}" for person in range(4))
        lines += [f"{a}\t1\t2", f"{b}\t1\t3", f"{a}\t3\t{c}\t1", f"{d}\t1\t{b}\t2"]
    (study.data / "pairs.txt").write_text("\n".join(lines))
    return study.data / "pairs.txt"


@pytest.mark.parametrize("folds", [3, 4])
def test_lfws_pairs_become_folds(study, tmp_path, folds):
    pairs = lfw_like(study, folds)
    if folds == 3:  # as a spreadsheet saves it
        pairs.write_text(pairs.read_text().replace("\t", ",").replace("\n", ",\r\n"))
    _, listed = init(study.data, tmp_path / "a", "--cropped", "--trials", pairs)
    assert len(listed.folds) == folds
    assert trials(listed.folds["fold-02"], "eval")[2] == ("p04/p04_0003.jpg", "p06/p06_0001.jpg")
    for fold in listed.folds.values():
        assert not people(fold, "eval") & people(fold, "train", "dev")
    pairs.write_text(pairs.read_text().rpartition("\n")[0])
    assert "first line promises" in refusal(study.data, tmp_path / "b", "--cropped", "--trials", pairs)


def test_a_list_of_everyone_leaves_nobody_to_train(study, tmp_path):
    lines = [f"{int(a == b)} p{a:02}/0 p{b:02}/1\n" for a in range(16) for b in (a, 15 - a)]
    (key := tmp_path / "key").write_text("".join(lines))
    assert "nobody is left to train" in refusal(study.data, tmp_path / "a", "--cropped", "--trials", key)


@pytest.fixture
def embeddings(rng):
    centres = rng.normal(size=(12, 16))
    vectors = {f"p{p}/{shot}": centres[p] + 0.1 * rng.normal(size=16) for p in range(12) for shot in range(3)}
    return vectors | {"p0/copy": vectors["p0/0"]}


def save(form, vectors, folder):
    flat = {name.replace("/", "-"): " ".join(map(str, vector)) for name, vector in vectors.items()}
    folder.mkdir()
    if form == "folder":
        for name, vector in vectors.items():
            (folder / name).parent.mkdir(exist_ok=True)
            np.save(folder / name, vector)
        return folder
    if form == "npz":
        np.savez(folder / "all.npz", **vectors)
    elif form == "ark":
        (folder / "all.ark").write_text("".join(f"{name}  [ {values} ]\n" for name, values in flat.items()))
        (folder / "utt2spk").write_text("".join(f"{name} {name.partition('-')[0]}\n" for name in flat))
    else:
        rows = [f"{name} {name.partition('-')[0]} {values}" for name, values in flat.items()]
        header = " ".join(["path", "subject_id", *(f"v{index}" for index in range(16))])
        (folder / "all.csv").write_text("\n".join([header, *rows]).replace(" ", ","))
    return folder / f"all.{form}"


@pytest.mark.parametrize("form", ["folder", "npz", "ark", "csv"])
def test_embeddings_need_no_data_folder(embeddings, tmp_path, form):
    output, listed = init(save(form, embeddings, tmp_path / "vectors"), tmp_path / "a")
    assert (len(paths(listed)), len(people(listed, ""))) == (36, 12)
    assert "a copy of p0" in output
    assert loading.load(str(tmp_path / "a/config.yaml")).data is None
    assert '"eval_hter": 0.0' in sessvar("run", tmp_path / "a/config.yaml", "--json", "--jobs", 1).stdout


def test_labels_alone_say_who_is_who_and_nobody_need_train(embeddings, tmp_path):
    np.savez(tmp_path / "all.npz", **{f"u{index}": vector for index, vector in enumerate(embeddings.values())})
    lines = ["u0 u1 target", "u2 u1 target", "u3 u4 target", "u0 u4 nontarget", "u6 u2 nontarget"]
    (key := tmp_path / "trials").write_text("\n".join(lines))
    _, listed = init(tmp_path / "all.npz", tmp_path / "a", "--trials", key)
    assert {e.path: e.subject for e in listed.rows()} == {
        "u0": "u0",
        "u1": "u0",
        "u2": "u0",
        "u3": "u3",
        "u4": "u3",
        "u6": "u6",
    }
    assert TRAIN not in listed.entries
    assert '"dev_eer": 0.0' in sessvar("run", tmp_path / "a/config.yaml", "--json", "--jobs", 1).stdout
    key.write_text("\n".join([*lines, "u0 u2 nontarget"]))
    assert "u0 against u2 contradicts" in refusal(tmp_path / "all.npz", tmp_path / "b", "--trials", key)


def test_the_disk_that_a_run_needs(study, tmp_path):
    config = loading.load(str(study.config), {"features.n_dct": 30, "systems": "isv"})
    study("run", "--jobs", 1, features__n_dct=30, systems="isv")
    used = sum(path.stat().st_size for path in study.work.rglob("*") if path.is_file())
    assert used < footprint.disk_bytes(config, dataset.load(config)) < 1.3 * used
    assert "MB of disk" in sessvar("init", study.data, "-o", tmp_path / "a", "--cropped").stdout


def test_a_pretrained_network_and_its_input(study, tmp_path):
    pytest.importorskip("onnxruntime")
    rows = [f"p{person:02}/{shot}.png,10,12,26,12" for person in range(16) for shot in range(SHOTS)]
    (tmp_path / "eyes.csv").write_text("\n".join([EYES, *rows]))
    network = write_network(tmp_path / "net.onnx", [1, 3, 112, 112])
    arguments = ("--annotations", tmp_path / "eyes.csv", "--pretrained", network)
    init(study.data, tmp_path / "a", *arguments, "--pretrained-input", "ArcFace")
    assert "extends: faces-pretrained" in (tmp_path / "a/config.yaml").read_text()
    options = loading.load(str(tmp_path / "a/config.yaml")).section("pretrained")
    assert (options.model, options.input) == (network, "arcface")
    assert "could take the input" in sessvar("init", study.data, "-o", tmp_path / "b", *arguments).stdout
    assert "does not take" in refusal(study.data, tmp_path / "c", *arguments, "--pretrained-input", "dlib")
    assert "neither a file" in refusal(study.data, tmp_path / "c", "--pretrained", "wespeaker")

    write_network(network, [1, 3, 150, 150])
    lines = [f"{int(a == b)} p{a:02}/0 p{b:02}/1\n" for a in range(16) for b in (a, 15 - a)]
    (tmp_path / "key").write_text("".join(lines))
    init(study.data, tmp_path / "d", *arguments, "--trials", tmp_path / "key")
    config = loading.load(str(tmp_path / "d/config.yaml"))
    assert (config.systems, config.section("pretrained").input) == (("pretrained",), "dlib")
