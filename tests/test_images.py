import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from conftest import face
from PIL import Image, ImageOps

from sessvar_cli import registry
from sessvar_cli.modalities.face import images

GREY = face(0, 0)
FACES = registry.modality("face")


def saved(image, form, **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


def grey(data):
    return levels(images.decode(data))


def levels(image):
    assert image.mode in ("L", "RGB", "F")
    return np.atleast_3d(np.asarray(image, float)).mean(2)


def written(pixels, suffix):
    """By OpenCV, which writes depths that Pillow cannot."""
    return cv2.imencode(suffix, pixels)[1].tobytes()


@pytest.mark.parametrize(
    ("mode", "form"),
    [
        ("L", "PNG"),
        ("L", "PPM"),
        ("RGB", "PPM"),
        ("RGB", "BMP"),
        ("RGBA", "PNG"),
        ("LA", "PNG"),
        ("P", "GIF"),
        ("L", "TIFF"),
        ("CMYK", "TIFF"),
        ("L", "JPEG2000"),
        ("RGB", "QOI"),
        ("L", "SGI"),
        ("L", "PCX"),
        ("L", "TGA"),
    ],
)
def test_formats_and_modes_agree(mode, form):
    np.testing.assert_array_equal(grey(saved(Image.fromarray(GREY).convert(mode), form)), GREY)


@pytest.mark.parametrize("form", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits(form):
    np.testing.assert_allclose(grey(saved(Image.fromarray(GREY.astype(np.uint16) * 257), form)), GREY)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("bits", [8, 10, 12])
def test_fewer_bits_in_a_sixteen_bit_file(bits, channels, suffix):
    pixels = (GREY * ((2**bits - 1) / 255)).round().astype(np.uint16)
    np.testing.assert_allclose(grey(written(np.dstack([pixels] * channels), suffix)), GREY, atol=0.13)


def test_a_dark_picture_of_sixteen_bits_stays_dark():
    dark = GREY // 32
    np.testing.assert_array_equal(grey(written(dark.astype(np.uint16) * 257, ".png")), dark)


@pytest.mark.parametrize(
    ("kind", "white"),
    [("i4", 255), ("i4", 65535), ("i4", 2**24 - 1), ("i4", 2**31 - 1), ("u4", 2**32 - 1), ("f4", 1), ("f4", 255)],
)
def test_tiffs_of_thirty_two_bits(kind, white):
    np.testing.assert_allclose(grey(written((GREY * (white / 255)).astype(kind), ".tif")), GREY, atol=0.01)


@pytest.mark.parametrize(
    ("pixels", "message"),
    [(GREY.astype("i4") - 128, "no known range"), (GREY / 128 - 1, "no known range"), (GREY * np.nan, "finite")],
)
def test_pixels_of_no_known_range_are_refused(pixels, message):
    with pytest.raises(ValueError, match=message):
        images.decode(saved(Image.fromarray(pixels), "TIFF"))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_exif_rotation(form):
    (exif := Image.Exif())[0x0112] = 6
    options = {} if form == "TIFF" else {"quality": 100}
    np.testing.assert_allclose(grey(saved(Image.fromarray(np.rot90(GREY)), form, exif=exif, **options)), GREY, atol=3)


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_undone_as_pillow_does(orientation, form):
    (exif := Image.Exif())[0x0112] = orientation
    data = saved(Image.fromarray(GREY), form, exif=exif)
    np.testing.assert_array_equal(grey(data), ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize(
    "tags",  # number, type, count and value
    [
        [(0x0112, 3, 1, b"\6"), (0x011A, 2, 3, b"72")],
        [(0x0112, 3, 1, b"\6"), (0x0128, 2, 2, b"2")],
        [(0x0112, 3, 1, b"\6"), (0x0213, 4, 1, b"\0\0\1")],
        [(0x0112, 1, 1, b"\6")],
        [(0x0112, 2, 2, b"6")],
    ],
)
def test_a_mistyped_exif_tag_does_no_harm(tags):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    data = saved(Image.fromarray(np.rot90(GREY)), "JPEG", exif=exif, quality=100)
    np.testing.assert_allclose(grey(data), GREY, atol=2)


@pytest.mark.parametrize("form", ["TIFF", "GIF", "PNG", "WEBP", "AVIF"])
def test_later_frames_are_not_ignored(form):
    first, *later = (Image.fromarray(face(0, shot)) for shot in range(3))
    with pytest.raises(ValueError, match="holds 3 frames"):
        images.decode(saved(first, form, save_all=True, append_images=later))


@pytest.mark.parametrize(("form", "size"), [("MPO", (36, 40)), ("TIFF", (9, 10))])
def test_a_preview_is_not_a_frame(form, size):
    photo, options = Image.fromarray(GREY), {"quality": 100} if form == "MPO" else {}
    data = saved(photo, form, save_all=True, append_images=[ImageOps.invert(photo).resize(size)], **options)
    np.testing.assert_allclose(grey(data), GREY, atol=2)


def test_postscript_is_not_run():
    with pytest.raises(ValueError, match="not a JPEG"):
        images.decode(saved(Image.fromarray(GREY), "EPS"))


@pytest.mark.parametrize("form", [form for form in images.FORMATS if form != "SUN"])  # which Pillow cannot write
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_an_image_or_a_reason(form, rng):
    sound = np.frombuffer(saved(Image.fromarray(GREY).convert("RGB"), form), np.uint8)
    for _ in range(25):
        data = sound.copy()
        data[rng.integers(0, 150, 2)] = rng.integers(0, 256, 2)
        try:
            assert images.decode(data.tobytes()).mode in ("L", "RGB", "F")
        except ValueError as error:
            assert str(error).startswith("it")


@pytest.mark.parametrize(
    "pixels",
    [
        GREY,
        GREY[..., None],
        np.dstack([GREY] * 3),
        np.dstack([GREY] * 3) / 255,
        GREY / 255,
        GREY * 1.0,
        GREY.astype(int),
    ],
    ids=lambda pixels: f"{pixels.dtype}{pixels.shape}",
)
def test_arrays_are_images(pixels):
    np.testing.assert_allclose(levels(FACES.from_array(pixels)), GREY, atol=1e-4)


@pytest.mark.parametrize(
    "pixels", [GREY[0], GREY[:0], np.stack([GREY] * 3), GREY > 0, GREY.astype(str), GREY - 128.0, np.array(1)]
)
def test_arrays_that_are_no_images(pixels):
    with pytest.raises(ValueError, match=r"its (shape|pixels)"):
        FACES.from_array(pixels)


def test_arrays_of_features_meet_the_checks_of_files():
    features = registry.modality("features")
    np.testing.assert_array_equal(features.from_array(GREY.T), GREY.T.astype(np.float32), strict=True)
    for bad in (GREY[0], GREY * np.nan, GREY.astype(object)):
        with pytest.raises(ValueError, match=r"shape|finite|Object"):
            features.from_array(bad)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "PPM", "BMP", "TIFF", "GIF", "WEBP", "AVIF", "JPEG2000"])
def test_a_truncated_file_is_unreadable(form):
    data = saved(Image.fromarray(face(0, 0, (200, 200))), form)
    with pytest.raises(ValueError, match=r"cut short|not a JPEG"):
        images.decode(data[: len(data) // 2])


def test_too_many_pixels_are_refused_from_the_header():
    data = bytearray(saved(Image.fromarray(GREY), "PNG"))
    data[16:24] = (10_000).to_bytes(4) * 2
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    with pytest.raises(ValueError, match="pixels, the limit"):
        images.decode(bytes(data))


def test_unreadable_files_are_all_named_and_finished_work_is_kept(study):
    broken = {name: (study.data / name).read_bytes() for name in ("p00/1.png", "p08/4.png", "p09/4.png")}
    for name, data in broken.items():
        (study.data / name).write_bytes(data[:200])
    message = study.error()
    assert all(name in message for name in broken)
    kept = {path.stat().st_ino for path in study.work.glob("preprocess/*/*.h5")}
    for name, data in broken.items():
        (study.data / name).write_bytes(data)
    study("run")
    assert len(kept) == 2
    assert kept < {path.stat().st_ino for folder in study.paths("preprocess") for path in folder.glob("*.h5")}


@pytest.mark.parametrize("keys", [{}, {"scoring": "exact"}, {"systems": "[plda]", "calibrate": "true"}], ids=str)
def test_skipped_samples_are_reported_as_failures_to_acquire(study, keys):
    for name in ("p00/1", "p08/4", "p09/0", "p12/0", "p12/1"):  # p09 keeps an enrolment image; p12 has none left
        (study.data / f"{name}.png").write_bytes(b"")
    for row in study.rows(skip_unreadable="true", **keys):
        assert (row["dev_not_acquired"], row["eval_not_acquired"]) == (4, 32)
        assert row["dev_genuine"] + row["dev_impostor"] == 124
    assert "4 more failed to acquire" in study("evaluate", skip_unreadable="true", **keys).stdout


@pytest.mark.parametrize("name", ["grey.png", "grey.pgm", "colour.png", "colour.ppm"])
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_deep_images_do_not_share_the_keys_of_the_first_release(tmp_path, name, kind):
    cv2.imwrite(str(tmp_path / name), np.full((8, 8, 3 if "colour" in name else 1), 200, kind))
    assert registry.modality("face").decoder_version(str(tmp_path / name)) == np.dtype(kind).itemsize
