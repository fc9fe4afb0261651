import io
import zlib

import numpy as np
import pytest
from conftest import face
from PIL import Image

from sessvar_cli.frontend.crop import Frame, resize
from sessvar_cli.modalities.face import images

GREY = face(0, 0)


def saved(image, form, **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


def grey(data):
    return resize(images.decode(data), Frame(*GREY.shape))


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
    ],
)
def test_formats_and_modes_agree(mode, form):
    np.testing.assert_array_equal(grey(saved(Image.fromarray(GREY).convert(mode), form)), GREY)


@pytest.mark.parametrize("form", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits(form):
    np.testing.assert_allclose(grey(saved(Image.fromarray(GREY.astype(np.uint16) * 257), form)), GREY)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
def test_exif_rotation(form):
    (exif := Image.Exif())[0x0112] = 6
    options = {"quality": 100} if form == "JPEG" else {}
    np.testing.assert_allclose(grey(saved(Image.fromarray(np.rot90(GREY)), form, exif=exif, **options)), GREY, atol=2)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "PPM", "BMP", "TIFF", "GIF"])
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
