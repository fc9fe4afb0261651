import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import fft, ndimage

from sessvar_cli.frontend import dct
from sessvar_cli.frontend.crop import crop, resize
from sessvar_cli.frontend.tan_triggs import tan_triggs
from sessvar_cli.modalities.face import annotations, images


def slow_dct(face, size, kept, step):
    blocks = np.lib.stride_tricks.sliding_window_view(face, (size, size))[::step, ::step].reshape(-1, size, size)
    blocks = (blocks - blocks.mean((1, 2), keepdims=True)) / blocks.std((1, 2), keepdims=True)
    rows, columns = np.array(dct.zigzag(size)[1 : kept + 1]).T
    features = fft.dctn(blocks, axes=(1, 2), norm="ortho")[:, rows, columns]
    return (features - features.mean(0)) / features.std(0)


def test_matches_bob(shared):
    folder = shared / "reference/bob-frontend"
    eyes = annotations.parse((folder / "testimage.pos").read_text())
    face = crop(images.decode((folder / "testimage.jpg").read_bytes()), eyes)
    ours = {"cropped": face, "tan_triggs_cropped": tan_triggs(face), "dct_blocks": dct.dct_features(face, 8, 14, 8)}
    for name, array in ours.items():
        with h5py.File(folder / f"{name}.hdf5") as file:
            np.testing.assert_allclose(array, file["array"], atol=3e-5)  # the warp is in float32


def test_crop_puts_the_eyes_in_place_and_zeros_outside():
    image = np.full((100, 100), 10, np.uint8)
    image[30, 20], image[40, 70] = 200, 100
    face = crop(Image.fromarray(image), (20, 30, 70, 40))
    assert (face.shape, face[16, 15], face[16, 48], face[79, 0]) == (
        (80, 64),
        pytest.approx(200),
        pytest.approx(100),
        0,
    )


@given(st.tuples(st.floats(0, 40), st.floats(0, 99), st.floats(41, 89), st.floats(0, 99)))
def test_crop_against_scipy(eyes):
    image = np.random.default_rng(0).integers(0, 256, (100, 90), np.uint8)
    rows, columns = np.indices((80, 64))
    right, left = complex(*eyes[:2]), complex(*eyes[2:])
    source = right + (left - right) / 33 * (columns - 15 + 1j * (rows - 16))
    expected = ndimage.map_coordinates(image.astype(float), [source.imag, source.real], order=1, mode="grid-constant")
    np.testing.assert_allclose(crop(Image.fromarray(image), eyes), expected, atol=5e-3)


def test_antialiasing_averages_fine_detail_and_keeps_the_geometry():
    stripes, ramp = (
        np.tile([0, 200], (600, 300)).astype(np.uint8),
        np.tile(np.arange(600, dtype=np.float32), (600, 1)),
    )
    stripes, ramp, eyes = Image.fromarray(stripes), Image.fromarray(ramp), (200, 150, 332, 150)
    assert crop(stripes, eyes, antialias=True) == pytest.approx(100)
    assert crop(ramp, eyes, antialias=True) == pytest.approx(crop(ramp, eyes))


def test_grey_is_the_rounded_weighted_sum(rng):
    image = rng.integers(0, 256, (80, 64, 3), np.uint8)
    assert np.abs(resize(Image.fromarray(image)) - image @ [0.299, 0.587, 0.114]).max() <= 0.5 + 1e-9


def test_tan_triggs_against_scipy(rng):
    face = rng.uniform(0, 255, (80, 64))
    band = np.subtract(*(ndimage.gaussian_filter(face**0.2, sigma, radius=5, mode="reflect") for sigma in (1, 2)))
    band /= np.mean(np.abs(band) ** 0.1) ** 10
    band /= np.mean(np.minimum(10, np.abs(band)) ** 0.1) ** 10
    np.testing.assert_allclose(tan_triggs(face), 10 * np.tanh(band / 10), atol=1e-9)


def test_zigzag_starts_as_jpeg_does():
    assert dct.zigzag(8)[:7] == [(0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2), (0, 3)]


@given(size=st.integers(2, 20), kept=st.integers(1, 70), step=st.integers(1, 4), seed=st.integers(0, 99))
def test_dct_against_scipy(size, kept, step, seed):
    face, kept = np.random.default_rng(seed).uniform(0, 255, (37, 30)), min(kept, size**2 - 1)
    np.testing.assert_allclose(dct.dct_features(face, size, kept, step), slow_dct(face, size, kept, step), atol=1e-5)


@pytest.mark.parametrize("level", [0, 1, 137.3, 255])
def test_rounding_noise_in_a_flat_image_is_not_scaled_up(level):
    flat = np.full((80, 64), level, np.float64)
    assert not tan_triggs(flat).any()
    assert not dct.dct_features(flat + 1e-13 * level * np.eye(80, 64), 12, 44).any()


def test_flat_blocks_of_a_textured_image_are_alike(rng):
    face = np.vstack([np.full((40, 64), 200.1), rng.uniform(0, 255, (40, 64))]).astype(np.float32)
    assert not np.ptp(dct.dct_features(face, 12, 44)[: 29 * 53], axis=0).any()


def test_a_block_belongs_to_the_region_of_its_centre():
    regions = dct.regions(dct.block_centres((80, 64), 12), 3).reshape(69, 53)
    assert (regions[20, 15], regions[21, 15], regions[21, 16], regions[68, 52]) == (0, 3, 4, 8)
