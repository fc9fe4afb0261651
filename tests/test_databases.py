"""The generators of known databases, against the official lists and on the real sets."""

import csv
import io
import json

import pytest
from conftest import face, sessvar
from PIL import Image

from sessvar_cli.protocols import databases, lists

# The paper's Table 1: training people and images, then models, genuine and impostor trials of dev and of eval.
OFFICIAL = {
    "banca": ("banca-P", ".ppm", (30, 300, 26, 1170, 1560, 26, 1170, 1560)),
    "scface": ("scface-combined", ".JPG", (43, 688, 44, 660, 28380, 43, 645, 27090)),
    "mobio-male": ("mobio-male", ".png", (50, 9600, 24, 2520, 57960, 38, 3990, 147630)),
    "mobio-female": ("mobio-female", ".png", (50, 9600, 18, 1890, 32130, 20, 2100, 39900)),
    "multipie": ("multipie-U", ".png", (208, 9785, 64, 4864, 306432, 65, 4940, 316160)),
}
UNUSED = {
    "banca": ["05/1001_f_g1_s05_1001_en_1", "09/1014_f_g2_s09_1014_en_2"],
    "scface": ["surveillance_cameras_distance_1/cam_6/044_cam6_1", "mugshot_frontal_original_all/044_frontal"],
    "mobio-male": [
        "uman/m103/01_mobile/m103_01_r06_i0_0",
        "uman/m103/02_mobile/m103_02_p01_i0_0",
        "uman/m103/02_mobile/m103_02_l11_i0_0",
    ],
    "mobio-female": ["uman/m103/01_mobile/m103_01_p01_i0_0"],
    "multipie": [
        f"session0{s}/multiview/002/0{r}/05_1/002_0{s}_0{r}_051_{shot}"
        for s, r, shot in ((1, 1, "05"), (2, 1, "19"), (2, 2, "00"))
    ],
}


def rows(path, columns=("path", "subject_id", "template_id", "enroll_template_id", "probe_template_id")):
    with path.open() as file:
        return sorted(tuple(row.get(column) for column in columns) for row in csv.DictReader(file))


@pytest.mark.parametrize("name", OFFICIAL)
def test_official_lists_and_a_whole_run_on_stand_ins(shared, tmp_path, name):
    folder, suffix, table_1 = OFFICIAL[name]
    official, data = shared / "reference/protocols" / folder, tmp_path / "data"
    people = {row[0]: int(row[1]) for path in official.glob("*/for_[bep]*.csv") for row in rows(path)}
    for number, (path, person) in enumerate((people | dict.fromkeys(UNUSED[name], 0)).items()):
        Image.fromarray(face(person, number, (22, 22))).save(buffer := io.BytesIO(), "PPM")
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        (data / f"{path}{suffix}").write_bytes(buffer.getvalue())
    sessvar("protocol", name, data, "-o", tmp_path / "lists")
    for path in official.glob("*/*.csv"):
        if (name, path.stem) != ("banca", "ubm_twothirds"):  # the paper trains BANCA's UBM on everyone
            assert rows(tmp_path / "lists" / path.relative_to(official)) == rows(path), path
    small = [
        "cropped=true",
        "face.height=22",
        "face.width=22",
        "ubm.components=4",
        "ubm.iterations=2",
        "isv.n_x=2",
        "jfa.n_x=2",
        "jfa.n_y=2",
        "isv.iterations=1",
        "jfa.iterations=1",
    ]
    arguments = [name, "--data", data, "--work", tmp_path / "work", *(word for key in small for word in ("--set", key))]
    row = json.loads(sessvar("run", *arguments, "--json").stdout)[-1]
    listed = databases.generate(name, data).entries
    train = listed["train/for_background_model"]
    counts = [len({entry.subject for entry in train}), len(train)]
    for group in ("dev", "eval"):
        counts += [
            len({entry.subject for entry in listed[f"{group}/for_enrolling"]}),
            row[f"{group}_genuine"],
            row[f"{group}_impostor"],
        ]
    assert tuple(counts) == table_1


@pytest.mark.parametrize("name", ["muct", "yaleb", "atnt"])
def test_bundled_rules_give_the_reference_protocols(shared, tmp_path, name):
    sessvar("protocol", name, shared / "data" / name, "-o", tmp_path / "lists")
    columns = ("path", "subject_id", "template_id", "reye_x", "reye_y", "leye_x", "leye_y")
    for path in (expected := shared / "data" / name / "protocol").glob("*/*.csv"):
        assert rows(tmp_path / "lists" / path.relative_to(expected), columns) == rows(path, columns)


def test_the_wrong_folder_or_an_incomplete_copy_is_refused(tmp_path):
    assert "files like mugshot" in sessvar("protocol", "scface", tmp_path, "-o", tmp_path / "out", fails=True).stderr
    for person in (1, 44, 88):
        for path in (
            f"mugshot_frontal_cropped_all/{person:03}_frontal",
            f"surveillance_cameras_distance_1/cam_1/{person:03}_cam1_1",
        ):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / f"{path}.jpg").touch()
    assert "lacks the people 2, 3" in sessvar("protocol", "scface", tmp_path, "-o", tmp_path / "out", fails=True).stderr


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_an_official_protocol_needs_every_image(tmp_path):
    cameras = [(camera, distance) for camera in range(1, 6) for distance in range(1, 4)]
    touch(tmp_path, (f"mugshot_frontal_cropped_all/{person:03}_frontal.jpg" for person in range(1, 131)))
    shots = [
        f"surveillance_cameras_distance_{d}/cam_{c}/{p:03}_cam{c}_{d}.jpg" for p in range(1, 131) for c, d in cameras
    ]
    touch(tmp_path, shots[:-1])
    message = sessvar("protocol", "scface", tmp_path, "-o", tmp_path / "out", fails=True).stderr
    assert "644 images for eval/for_probing, and scface's official list has 645" in message
    touch(tmp_path, shots[-1:])
    assert not sessvar("protocol", "scface", tmp_path, "-o", tmp_path / "out").stderr


def test_our_own_protocols_say_when_the_copy_is_partial(tmp_path):
    touch(tmp_path, (f"s{person}/{shot}.pgm" for person in (1, 21, 31) for shot in (1, 2)))
    message = sessvar("protocol", "atnt", tmp_path, "-o", tmp_path / "out").stderr
    assert "6 images of 3 people, and a whole atnt has 400 of 40" in message


@pytest.mark.parametrize(
    ("name", "file", "speakers", "group"),
    [("voxceleb1", "veri_test2.txt", 12, "eval"), ("voxceleb1-e", "list_test_all2.txt", 2, "dev")],
)
def test_voxceleb_has_all_the_listed_trials_or_none(tmp_path, name, file, speakers, group):
    touch(tmp_path, (f"wav/id{speaker}/video{take}/00001.wav" for speaker in range(speakers) for take in range(2)))
    trials = {(f"id{a}/video0/00001.wav", f"id{b}/video1/00001.wav"): int(a == b) for a in (0, 1) for b in (0, 1)}
    (tmp_path / file).write_text("".join(f"{label} {model} {probe}\n" for (model, probe), label in trials.items()))
    assert "and a whole" in sessvar("protocol", name, tmp_path, "-o", tmp_path / "whole").stderr
    assert rows(tmp_path / "whole" / group / "for_matching.csv", lists.PAIR_COLUMNS) == sorted(trials)
    (tmp_path / "wav/id1/video1/00001.wav").unlink()
    assert "2 of the 4 trials" in sessvar("protocol", name, tmp_path, "-o", tmp_path / "part", fails=True).stderr
    assert not (tmp_path / "part").exists()


def test_lfw_is_the_official_pairs_and_no_fold_learns_from_its_people(shared):
    lines = [line.split() for line in (shared / "data/lfw/pairs.txt").read_text().splitlines()[1:]]
    official = [(a, i, *(rest if len(rest) == 2 else [a, *rest])) for a, i, *rest in lines]
    folds = list(databases.generate("lfw", shared / "data/lfw").folds.values())
    assert len(folds) == 10
    for index, fold in enumerate(folds):
        assert [(pair.model, pair.probe) for pair in fold.pairs["eval"]] == [
            (f"{a}/{a}_{i:0>4}.jpg", f"{b}/{b}_{j:0>4}.jpg") for a, i, b, j in official[600 * index :][:600]
        ]
        people = {name: {entry.subject for entry in entries} for name, entries in fold.entries.items()}
        tested = people.pop("eval/for_enrolling") | people.pop("eval/for_probing")
        assert all(tested.isdisjoint(others) for others in people.values())
    assert len({tuple(entry.path for entry in fold.entries[lists.TRAIN]) for fold in folds}) == 2


def test_the_help_names_every_database():
    words = sessvar("protocol", "--help").stdout.replace("-\n  ", "-").replace(",", " ").replace(".", " ").split()
    assert set(databases.RULES) <= set(words)


def test_the_papers_recipe_on_muct(shared, tmp_path):
    muct = shared / "data/muct"
    result = sessvar("run", "paper", "--data", muct, "--protocol", muct / "protocol", "--work", tmp_path, "--json")
    hter = {row["system"]: row["eval_hter"] for row in json.loads(result.stdout) if row["norm"] == "zt"}
    sessvar("gc", "--work", tmp_path, "--drop-features", "--yes")
    assert hter["gmm"] == pytest.approx(3.5, abs=0.5)
    assert hter["isv"] <= 2.5
    assert hter["jfa"] <= 4.5
