"""The ways of showing a face to a network, and of scoring its vectors, that `faces-pretrained` fuses."""

import numpy as np
import pytest
from PIL import Image

from sessvar_cli.config import loading
from sessvar_cli.systems.base import declare
from sessvar_cli.systems.conventions import CONVENTIONS


@pytest.mark.parametrize(("level", "expected"), [(0, 0), (20, 0.45 * 255), (90, 0.45 * 255), (200, 200)])
def test_only_a_dark_face_is_brightened(level, expected):
    image = Image.new("RGB", (250, 250), (level,) * 3)
    face = CONVENTIONS["dlib"].chip.cut(image, (100, 110, 150, 110), by_landmarks=False, brighten=True)
    np.testing.assert_allclose(face, expected, atol=0.01)


def test_distance_scores_the_mean_of_the_vectors_as_they_are(rng):
    config = loading.load("faces-pretrained", {"backend.scoring": "distance"})
    system = declare("pretrained", config, lambda: 0)
    vectors = rng.normal(size=(3, 5))
    samples = {"embeddings": vectors, "lengths": np.ones(3)}
    scores = system.compare(system.enroll(samples, np.array([0, 0, 1])), system.prepare(samples, np.arange(3)))
    models = np.array([vectors[:2].mean(0), vectors[2]])
    np.testing.assert_allclose(scores, -np.linalg.norm(models[:, None] - vectors, axis=2), atol=1e-6)


def test_the_raw_members_of_the_recipe_are_the_systems_of_faces():
    variants = loading.load("faces-pretrained").variants
    for name, own in loading.load("faces").variants.items():
        assert variants[f"raw-{name}"] == own | {"norm": "none"}
