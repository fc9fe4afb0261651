"""Eye files, and the detector."""

import csv
import io

import numpy as np
import pytest
from conftest import sessvar
from PIL import Image
from scipy.ndimage import gaussian_filter

from sessvar_cli import registry
from sessvar_cli.errors import UserError
from sessvar_cli.experiments import annotating
from sessvar_cli.modalities.face import detector, images
from sessvar_cli.modalities.face.annotations import Annotations
from sessvar_cli.protocols.lists import Entry

EYES = (101, 88, 160, 90)
HEADER = "path,reye_x,reye_y,leye_x,leye_y\n"
CELEBA = "lefteye_x lefteye_y righteye_x righteye_y nose_x nose_y"
IBUG = "version: 1\nn_points: 68\n{\n" + "1 1\n" * 36 + "102 89\n" * 6 + "161 91\n" * 6 + "1 1\n" * 20 + "}\n"


def table(tmp_path, text):
    (tmp_path / "eyes.txt").write_text(text)
    return Annotations(tmp_path / "eyes.txt")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".pos", "101 88 160 90"),
        (".pos", "2\n101 88\n160 90"),
        (".pos", "8\n101 88\n160 90\n" + "1 1\n" * 6),
        (".pos", "LEYE 160 90\r\n\r\nreye 101,0 88\r\n"),
        (".pos", "1 90 88\n5 112 88\n6 150 90\n10 170 90\n2 0 0"),
        (".json", '{"reye": [88, 101], "LEYE": [90, 160]}'),
        (".pts", IBUG),
        (".eye", "#LX\tLY\tRX\tRY\r\n160\t90\t101\t88\r\n"),
    ],
    ids=lambda text: text[:12],
)
def test_layouts_of_eye_files(tmp_path, suffix, text):
    (tmp_path / "a").mkdir()
    (tmp_path / f"a/B{suffix}").write_text(text)
    assert Annotations(tmp_path).eyes("a/b.jpg") == EYES


@pytest.mark.parametrize("text", ["", "6\n" + "1 1\n" * 6, "1 2 3", '{"reye": 3}', "reye 1 2", "1 2 3 nan"])
def test_bad_eye_files_are_named(tmp_path, text):
    (tmp_path / "b.pos").write_text(text)
    with pytest.raises(ValueError, match=r"b\.pos"):
        Annotations(tmp_path).eyes("b")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "mugshots/007.jpg,101,88,160,90",
        HEADER + ".\\mugshots\\007.jpg,101,88,160,90",
        HEADER.replace(",", " ") + "007.jpg 101 88 160 90",
        "007\t101\t88\t160\t90\t130\t120\t131\t150\n",
        f"1\n{CELEBA}\n007.jpg  101  88  160  90  130  120\n",
        f"image_id {CELEBA}\n007.jpg 101 88 160 90 130 120\n".replace(" ", ","),
    ],
    ids=["ours", "windows", "spaces", "scface", "celeba", "celeba-csv"],
)
def test_layouts_of_tables(tmp_path, text):
    assert table(tmp_path, text).eyes("mugshots/007.JPG") == EYES


@pytest.mark.parametrize("text", ["", "file,x1,y1,x2,y2\na.jpg,1,2,3,4", "1\nimage_id x_1 y_1 width height\na 1 2 3 4"])
def test_an_unknown_table_is_refused(tmp_path, text):
    with pytest.raises(UserError, match="no known layout"):
        table(tmp_path, text)


def test_a_bare_name_serves_one_image(tmp_path):
    known = table(tmp_path, HEADER + "1.pgm,101,88,160,90\ncy/1.pgm,1,2,3,4")
    assert known.eyes("ann/1.pgm") == known.eyes("Ann/1") == EYES
    assert known.eyes("cy/1.pgm") == (1, 2, 3, 4)
    with pytest.raises(ValueError, match=r"ann/1\.pgm"):
        known.eyes("ben/1.pgm")


def test_the_longest_ending_counts_and_serves_one_image(tmp_path):
    known = table(tmp_path, HEADER + "1.pgm,101,88,160,90\ncy/1.pgm,1,2,3,4")
    assert known.eyes_by_ending(tmp_path / "cy/1.pgm") == (1, 2, 3, 4)
    assert known.eyes_by_ending(tmp_path / "ann/1.pgm") == EYES
    assert known.eyes_by_ending(tmp_path / "ann/2.pgm") is None
    with pytest.raises(ValueError, match=r"ann/1\.pgm"):
        known.eyes_by_ending(tmp_path / "ben/1.pgm")


def test_init_does_not_give_one_row_to_everyone(study, tmp_path):
    (tmp_path / "eyes.csv").write_text(HEADER + "".join(f"{shot}.png,10,12,25,12\n" for shot in range(10)))
    result = sessvar("init", study.data, "-o", tmp_path / "new", "--annotations", tmp_path / "eyes.csv", fails=True)
    assert "list them with their folders" in result.stderr


@pytest.mark.parametrize(
    ("eyes", "message"), [((160, 90, 101, 88), "swapped"), ((0.3, 0.4, 0.7, 0.4), "in pixels"), (EYES, "outside")]
)
def test_impossible_eyes(eyes, message):
    with pytest.raises(ValueError, match=message):
        images.check_eyes(eyes, (150, 150))


def test_two_faces_of_one_photo_are_two_samples():
    faces = registry.modality("face")
    assert faces.same_place(EYES, (102, 88, 160, 91))
    assert faces.same_place(EYES, None)
    assert not faces.same_place(EYES, (201, 88, 260, 90))


@pytest.fixture
def crops(shared):
    pytest.importorskip("dlib")
    return [Image.open(shared / f"data/atnt/s{person}/1.pgm") for person in range(1, 21)]


def scene(crops, *places):
    """Faces on a plain ground. A place is x and y of the centre, and the enlargement."""
    photo = Image.new("L", (640, 480), 60)
    for crop, (x, y, scale) in zip(crops, places, strict=False):
        pasted = crop.resize((round(crop.width * scale), round(crop.height * scale)))
        photo.paste(pasted, (x - pasted.width // 2, y - pasted.height // 2))
    return photo


@pytest.mark.parametrize(
    "places",  # the subject's is the first
    [
        [(320, 240, 1.5), (80, 240, 1.5)],
        [(320, 240, 1.0), (90, 110, 1.8)],
        [(460, 240, 2.6), (160, 240, 1.9)],
    ],
    ids=["central", "central-and-smaller", "larger"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_large_central_face_is_taken_and_the_others_are_counted(crops, places, order):
    photo = scene(crops[:2][::order], *places)
    found = detector.detect(photo)
    assert found.faces == 2
    assert (found.eyes[0] + found.eyes[2]) / 2 == pytest.approx(places[0][0], abs=20)
    assert registry.modality("face").find_marks(photo, "party.jpg") == found.eyes


def test_a_small_face_in_a_corner_is_found_and_none_in_a_blank(crops):
    assert detector.detect(scene(crops, (580, 60, 0.6))).eyes == pytest.approx((570, 57, 590, 57), abs=5)
    assert detector.detect(scene(crops)) is None
    assert detector.detect(Image.new("L", (1, 3000))) is None


def test_a_doubtful_subject_beside_a_clear_bystander_is_reported(shared, caplog, monkeypatch):
    pytest.importorskip("dlib")
    monkeypatch.setattr("sessvar_cli.modalities.face.log.handlers", [caplog.handler])
    photo = Image.open(shared / "data/lfw/Elena_de_Chavez/Elena_de_Chavez_0001.jpg")
    registry.modality("face").find_marks(photo, "party.jpg")
    assert "2 faces in party.jpg" in caplog.text


def test_depth_and_colour_do_not_move_the_eyes(crops):
    Image.fromarray(np.asarray(crops[0]).astype(np.uint16) * 4).save(ten_bits := io.BytesIO(), "PNG")
    for image in (crops[0].convert("RGB"), images.decode(ten_bits.getvalue())):
        assert detector.detect(image).eyes == pytest.approx(detector.detect(crops[0]).eyes, abs=1)


def test_landmarks_from_known_eyes_lie_on_mucts_marks(shared):
    pytest.importorskip("dlib")
    with (shared / "data/muct/muct76-opencv.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["name"][5] == "a"][:20]
    errors = []
    for row in rows:
        points = np.array([[float(row[f"x{n}"]), float(row[f"y{n}"])] for n in (31, 36, 32, 34, 27, 29, 41)])
        eyes, corners_and_nose = points[:2], points[2:]
        found = detector.landmarks(Image.open(shared / f"data/muct/jpg/{row['name']}.jpg"), tuple(eyes.ravel()))
        errors.append(np.linalg.norm(found - corners_and_nose, axis=1) / np.linalg.norm(eyes[1] - eyes[0]))
    assert np.median(errors, axis=0).max() < 0.1


def test_the_layout_of_tight_and_dark_crops(shared):
    pytest.importorskip("dlib")
    crops = [Image.open(path) for path in sorted(shared.glob("data/yaleb/*/*E[+-]??.pgm"))[::61]]
    mean = gaussian_filter(np.mean(crops, axis=0), 2)[16:34]
    darkest = [np.unravel_index(half.argmin(), half.shape) for half in (mean[:, 10:42], mean[:, 42:74])]
    pupils = np.array(darkest)[:, ::-1] + [(10, 16), (42, 16)]
    np.testing.assert_allclose(detector.eyes_of_crops(crops) * crops[0].size - 0.5, pupils, atol=2)


def test_crops_without_faces_have_no_layout():
    pytest.importorskip("dlib")
    with pytest.raises(ValueError, match="found in 0 of them"):
        detector.eyes_of_crops([Image.new("L", (64, 80))] * 5)


@pytest.mark.parametrize(("listed", "named"), [(["a/1.jpg", "a/2.jpg"], True), (["a/1.jpg"], False)])
def test_rows_that_match_no_image_are_named_when_an_image_lacks_eyes(tmp_path, monkeypatch, listed, named):
    said = []
    monkeypatch.setattr(annotating.log, "warning", lambda text, *values: said.append(text % values))
    source = table(tmp_path, HEADER + "A/1.png,101,88,160,90\na/02.jpg,101,88,160,90\n")
    annotating.annotated([Entry(**dict.fromkeys(Entry._fields) | {"path": path}) for path in listed], source)
    assert [text.endswith(": a/02.jpg.") for text in said] == [True] * named
