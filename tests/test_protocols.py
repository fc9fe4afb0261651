"""Lists in every layout and spelling, and the faults that `check` finds."""

import shutil
import tarfile
import unicodedata

import pytest
from conftest import PEOPLE, SHOTS, face
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sessvar_cli.errors import UserError
from sessvar_cli.formats import delimited
from sessvar_cli.formats.identifiers import near_twins
from sessvar_cli.protocols import collecting, lists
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
    assert {locator.find(listed) for listed in ("zoë ann/été 1", "Zoë\u00a0Ann/Été 1.jpg", name)} == {
        str(tmp_path / name)
    }
    assert (locator.find("v1.2"), locator.find("none/x")) == (str(tmp_path / "v1.2.png"), None)
    with pytest.raises(LookupError, match=r"twin\.jpg or twin\.png"):
        locator.find("twin")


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


@pytest.mark.parametrize(
    ("original", "listed", "expected"),
    [
        ("p08/0.png", "dev/for_probing.csv", "copy.png probes a model that p08/0.png enrols"),
        ("p09/0.png", "dev/for_probing.csv", "copy.png probes a model that p09/0.png enrols"),
        ("p12/5.png", "dev/for_probing.csv", "p12/5.png in eval has the same content as copy.png in dev"),
        ("p09/5.png", "dev/for_znorm.csv", "p09/5.png in dev has the same content as copy.png in the cohort of dev"),
    ],
)
def test_a_copy_cannot_flatter_a_result(study, original, listed, expected):
    shutil.copy(study.data / original, study.data / "copy.png")
    study.append(listed, *(["path,subject_id", "copy.png,other"] if "norm" in listed else ["copy.png,p08"]))
    assert expected in study.error()


def test_a_copy_may_probe_where_it_meets_only_other_models(study):
    shutil.copy(study.data / "p08/0.png", study.data / "copy.png")
    study.append("dev/for_probing.csv", "copy.png,p08")
    study.append("dev/for_matching.csv", "enroll_template_id,probe_template_id", "p09,copy.png", "p08,p08/2.png")
    assert "copy.png of p08/0.png" in study("check").stderr


def test_blank_frames_are_no_copies(study):
    for name in ("p00/1.png", "p08/0.png", "p08/5.png"):
        Image.new("L", (36, 40)).save(study.data / name)
    assert "No problems" in study("check").stdout


@pytest.mark.parametrize(("eyes", "is_copy"), [("5,12,13,12", True), ("22,12,30,12", False)])
def test_one_photo_is_a_copy_unless_the_eyes_are_of_another_face(study, eyes, is_copy):
    shutil.copy(study.data / "p08/2.png", study.data / "p00/1.png")
    rows = {f"p{p:02}/{shot}": "4,12,12,12" for p in range(16) for shot in range(SHOTS)} | {"p00/1": eyes}
    (study.root / "eyes.csv").write_text("\n".join(["path,reye_x,reye_y,leye_x,leye_y", *map(",".join, rows.items())]))
    result = study("check", cropped="false", annotations=study.root / "eyes.csv", fails=is_copy)
    assert ("the same content as p00/1.png in train" in result.stderr) == is_copy


def test_eyes_by_bare_file_name_serve_one_image(study):
    rows = [f"{shot}.png,10,12,26,12" for shot in range(SHOTS)]
    (study.root / "eyes.csv").write_text("\n".join(["path,reye_x,reye_y,leye_x,leye_y", *rows]))
    message = study.error(cropped="false", annotations=study.root / "eyes.csv", skip_unreadable="true")
    assert "list them with their folders" in message


def renamed(study, pattern, names):
    for path in study.protocol.glob(pattern):
        text = path.read_text()
        for old, new in names.items():
            text = text.replace(f",{old},", f",{new},")
        path.write_text(text)


@pytest.mark.parametrize(("enrolled", "probing"), [("002", "2"), ("002", "2.0"), ("Ann Lee", "Ann\u00a0Lee")])
def test_an_id_that_a_spreadsheet_changed_is_refused(study, enrolled, probing):
    renamed(study, "dev/for_enrolling.csv", {"p08": enrolled})
    renamed(study, "dev/for_probing.csv", {"p08": probing})
    assert "the same person as" in study.error()


def test_007_and_7_are_two_people_where_both_enrol_and_probe(study):
    renamed(study, "dev/*.csv", {"p08": "007", "p09": "7"})
    assert "dev: 4 models, 32 genuine" in study("check").stdout


@given(st.lists(st.integers(0, 120), min_size=1, unique=True), st.integers(1, 4))
def test_exactly_the_ids_that_lost_zeros_are_twins(people, width):
    padded = [f"{person:0{width}}" for person in people]
    stripped = [str(person) for person in people]
    assert {person for person, _ in near_twins(padded, stripped)} == set(stripped) - set(padded)
    assert not list(near_twins(padded + stripped, stripped + padded))


def test_a_gallery_refuses_twins_and_names_what_it_skips(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(collecting.log, "warning", lambda text, *values: warnings.append(text % values))
    for name in ("007/a.png", "7/a.png", "7/b.heic", "Ann Lee.png", "._junk.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "nobody").mkdir()
    people = collecting.gallery(tmp_path, (".png",))
    assert {name: len(files) for name, files in people.items()} == {"007": 1, "7": 1, "Ann Lee": 1}
    assert warnings == [f"Skipped in {tmp_path}, as no samples (1 .heic, 1 other): 7/b.heic, nobody/."]
    (tmp_path / "list.csv").write_text("path,subject_id\n007/a.png,002\n7/a.png,2\n")
    with pytest.raises(UserError, match=r"list\.csv:3: is '2' the same person as '002'"):
        collecting.gallery(tmp_path / "list.csv", (".png",))
    (tmp_path / "Ann\u00a0Lee.png").touch()
    with pytest.raises(UserError, match="the same person"):
        collecting.gallery(tmp_path, (".png",))


def test_one_protocol_out_of_a_tarball_of_several(study):
    with tarfile.open(tarball := study.root / "bob.tar.gz", "w:gz") as archive:
        archive.add(study.protocol, "db/full")
        archive.add(study.protocol / "train", "db/short/train")
        archive.add(study.protocol / "eval", "db/short/dev")
    assert "holds the protocols db/full, db/short" in study.error("check", "--protocol", tarball)
    assert "Choose one" in study.error("check", "--protocol", tarball / "other")
    assert "eval: 4 models" in study("check", "--protocol", tarball / "db/full").stdout
    assert "eval" not in study("check", "--protocol", tarball / "short", norm="none").stdout
    tarball.write_bytes(tarball.read_bytes()[:-200])
    assert "cut short" in study.error("check", "--protocol", tarball / "short")


def test_a_misspelt_list_is_not_passed_over_in_silence(study):
    study.append("dev/for_matchng.csv", "enroll_template_id,probe_template_id")
    assert "for_matchng.csv is not read" in study("check").stderr


@pytest.mark.parametrize("packed", [False, True])
def test_every_fold_is_checked(study, packed):
    source = folds = study.root / "folds"
    for name in ("fold-01", "fold-02"):
        shutil.copytree(study.protocol, folds / name)
    assert "fold-02/eval: 4 models" in study("check", "--protocol", folds).stdout
    with (folds / "fold-02/dev/for_probing.csv").open("a") as file:
        file.write("p08/0.png,p08\n")
    if packed:
        with tarfile.open(source := study.root / "folds.tar", "w") as archive:
            archive.add(folds, "db")
    assert "fold-02/dev/for_probing.csv:34: p08/0.png probes" in study.error("check", "--protocol", source)
    assert "No problems" in study("check", "--protocol", source / "fold-01" if not packed else study.protocol).stdout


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
