"""Lists in every layout and spelling, and the faults that `check` finds."""

import shutil
import tarfile
import unicodedata

import pytest
from conftest import PEOPLE, SHOTS, face
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sessvar_cli.formats import delimited
from sessvar_cli.modalities.face import annotations
from sessvar_cli.protocols import lists
from sessvar_cli.protocols.locating import Locator

RESAVED = {
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "header case": lambda text: text.replace("path,subject_id", "Path, Subject ID"),
    "blank rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "title": lambda text: f"My list, exported today\n\n{text}",
    "backslashes": lambda text: text.replace("/", "\\"),
    "spare columns": lambda text: text.replace("\n", ",,\n"),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_resaved_lists_are_the_same_experiment(finished, resave):
    for path in finished.protocol.glob("*/*.csv"):
        path.write_bytes(resave(path.read_text()).encode())
    assert not finished.built()


@pytest.mark.parametrize("layout", ["csv", "lst", "tar"])
def test_older_layouts_give_the_same_rates(finished, tmp_path, layout):
    names = {"norm/train_world": ("train", range(SHOTS))}
    names |= {
        f"{g}/for_{role}": (g, shots)
        for g in ("dev", "eval")
        for role, shots in (("models", range(2)), ("probes", range(2, SHOTS)))
    }
    for name, (part, shots) in names.items():
        rows = [(f"p{p:02}/{shot}", f"p{p:02}") for p in PEOPLE[part] for shot in shots]
        lines = (
            ["# a comment", *map("  ".join, rows)] if layout == "lst" else ["PATH,REFERENCE_ID", *map(",".join, rows)]
        )
        (path := tmp_path / f"old/{name}.{layout.replace('tar', 'csv')}").parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines))
    source = tmp_path / "old"
    if layout == "tar":
        with tarfile.open(source := tmp_path / "old.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "old", "db/default")
    assert finished.rows("--protocol", source) == finished.rows()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("for_scores.lst", "a ann_m1 ann ben\na cy_m1 cy ben\nb cy_m1 cy cy"),
        ("for_probes.csv", "path,reference_id,compare_reference_id\na,ben,ann_m1\na,ben,cy_m1\nb,cy,cy_m1"),
    ],
)
def test_sparse_lists_of_the_older_layouts(tmp_path, name, text):
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev" / name).write_text(text)
    listed = lists.read(tmp_path)
    assert [pair[:2] for pair in listed.pairs["dev"]] == [("ann_m1", "a"), ("cy_m1", "a"), ("cy_m1", "b")]
    assert [entry[:2] for entry in listed.entries["dev/for_probing"]] == [("a", "ben"), ("b", "cy")]


def test_ids_are_text_and_decimal_commas_are_numbers():
    lines = ["path;subject_id;reye_x;reye_y;leye_x;leye_y", "a;007;1,5;2;3;4", "b;7;;;;", "c;NA;;;;", "d;x;1,234;2;3;4"]
    entries = lists.read_entries(lines, "f", problems := [])
    assert [(entry.subject, entry.eyes) for entry in entries] == [("007", (1.5, 2, 3, 4)), ("7", None), ("NA", None)]
    assert problems == ["f:5: '1,234' could be about 1 or about 1000. Correct the row."]


@given(st.text("=+-@'a1.,;\" ", min_size=1, max_size=6).filter(lambda text: text == text.strip()))
def test_written_cells_are_no_formulas_and_read_back(tmp_path_factory, text):
    delimited.write(path := tmp_path_factory.getbasetemp() / "cells.csv", ["a", "b"], [[text, "x"]])
    line = path.read_text().splitlines()[1].removeprefix('"')
    assert line[0] not in "=@"
    assert line[0] not in "+-" or set(text[1:]) <= set("1.")
    with delimited.open_text(path) as file:
        assert next(delimited.table(file, lambda header: "b" in header)[1]) == (2, [text, "x"])


def test_files_are_found_in_any_case_accent_or_extension(tmp_path):
    name = unicodedata.normalize("NFD", "Zoë Ann/Été 1.JPG")
    (tmp_path / name).parent.mkdir()
    for path in (name, "twin.png", "twin.jpg", "v1.2.png"):
        (tmp_path / path).touch()
    locator = Locator(tmp_path, (".jpg", ".png"))
    assert {locator.find(listed) for listed in ("zoë ann/été 1", "Zoë Ann/Été 1.jpg", name)} == {str(tmp_path / name)}
    assert (locator.find("v1.2"), locator.find("none/x")) == (str(tmp_path / "v1.2.png"), None)
    with pytest.raises(LookupError, match=r"twin\.jpg or twin\.png"):
        locator.find("twin")


PTS = "version: 1\nn_points: 68\n{\n" + "0 0\n" * 36 + "102 89\n" * 6 + "161 91\n" * 6 + "0 0\n" * 20 + "}"


@pytest.mark.parametrize(
    "text",
    [
        "101 88 160 90",
        "2\n101 88\n160 90",
        "8\n101 88\n160 90\n" + "1 1\n" * 6,
        "LEYE 160 90\r\n\r\nreye 101,0 88\r\n",
        "1 90 88\n5 112 88\n6 150 90\n10 170 90\n2 0 0",
        '{"reye": [88, 101], "leye": [90, 160]}',
        PTS,
    ],
    ids=lambda text: text[:12],
)
def test_eye_layouts(tmp_path, text):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/B.pos").write_text(text)
    assert annotations.Annotations(tmp_path).eyes("a/b.jpg") == (101, 88, 160, 90)


@pytest.mark.parametrize("text", ["", "6\n" + "1 1\n" * 6, "1 2 3", '{"reye": 3}', "reye 1 2", "1 2 3 nan"])
def test_bad_eye_files_are_named(tmp_path, text):
    (tmp_path / "b.pos").write_text(text)
    with pytest.raises(ValueError, match=r"b\.pos"):
        annotations.Annotations(tmp_path).eyes("b")


def test_scface_table(tmp_path):
    (tmp_path / "all.txt").write_text("999_frontal\t101\t88\t160\t90\t130\t120\t131\t150\n")
    assert annotations.Annotations(tmp_path / "all.txt").eyes("mugshots/999_frontal.JPG") == (101, 88, 160, 90)


def test_check_lists_every_problem_with_its_line(study):
    shutil.copy(study.data / "p00/0.png", study.data / "p09/copy.png")
    for name in ("p01/new", "p09/new"):
        Image.fromarray(face(len(name), int(name[2]))).save(study.data / f"{name}.png")
    (study.data / "p10/3.png").write_bytes(b"not an image")
    study.append(
        "dev/for_probing.csv",
        "p09/gone.png,p09",
        "p09/5.png,p09",
        "p01/new.png,p01",
        "p09/copy.png,p09",
        "p09/new.png,P09",
    )
    study.append("dev/for_matching.csv", "enroll_template_id,probe_template_id", "p08,p08/2.png", "p99,p08/2.png")
    study.append("eval/for_tnorm.csv", "path,subject_id", "p12/0.png,p12")
    message = study.error("check", jfa__n_y=8, ubm__components=8000)
    for expected in (
        "for_probing.csv:34: p09/gone.png is not in",
        "for_probing.csv:35: p09/5.png is listed already",
        "for_probing.csv:36: the person 'p01' is in dev and in train",
        "for_probing.csv:37: p09/copy.png in dev has the same content as p00/0.png",
        "the same person as",
        "for_matching.csv:3: dev has no model 'p99'",
        "for_tnorm.csv:2: the cohort of eval holds its own person 'p12'",
        "for_probing.csv:19: p10/3.png: it is not a JPEG",
        "needs at least 2 templates in eval/for_tnorm.csv",
        "jfa.n_y is 8, and a training set of 8 people supports at most 7",
        "ubm.components=8000 needs at least",
    ):
        assert expected in message
    assert "p09/gone.png" in study.error("run")
    assert not list(study.work.glob("preprocess/*"))


def test_check_passes_a_sound_study(study):
    assert "No problems found" in study("check").stdout


def test_a_group_without_genuine_trials(study):
    study.append("dev/for_matching.csv", "enroll_template_id,probe_template_id", "p09,p08/2.png")
    assert "dev has no genuine trials" in study.error()


def test_a_sample_cannot_probe_its_own_model(study):
    study.append("dev/for_probing.csv", "p08/0.png,p08")
    assert "for_probing.csv:34: p08/0.png probes a model that it enrols" in study.error()


def test_eyes_are_required_and_checked(study):
    assert "cropped=true" in study.error(cropped="false")
    rows = {f"p{p:02}/{shot}": "10,12,26,12" for p in range(16) for shot in range(SHOTS)}
    rows |= {"p00/1": "26,12,10,12", "p00/2": "10,12,36,12", "p00/3": ",,,"}
    (study.root / "eyes.csv").write_text("\n".join(["path,reye_x,reye_y,leye_x,leye_y", *map(",".join, rows.items())]))
    message = study.error("check", cropped="false", annotations=study.root / "eyes.csv")
    for expected in (
        ".csv:3: p00/1.png: its eyes are swapped",
        "lie outside the image",
        ".csv:5: p00/3.png has no eye",
    ):
        assert expected in message


def test_a_list_in_another_encoding_names_the_cure(study):
    (study.protocol / "dev/for_probing.csv").write_bytes("path,subject_id\né,é".encode("utf-16"))
    assert "Save it as UTF-8" in study.error()
