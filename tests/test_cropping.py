import numpy as np
import pytest

from sessvar_cli.stages import cropping
from sessvar_cli.stages.shards import Rows, Selection
from sessvar_cli.workspace import files

SHARDS = [[1000, 0, 30], [0], [260, 100], [510]]  # each sample's number of vectors


@pytest.fixture
def crops(tmp_path):
    """Each sample is a person, and each vector holds that person and its own place in the sample."""
    sources, person = [], 0
    for index, lengths in enumerate(SHARDS):
        vectors = [(person + row, t) for row, length in enumerate(lengths) for t in range(length)]
        path = tmp_path / f"{index}.h5"
        files.write(path, {"features": np.array(vectors, np.float32).reshape(-1, 2), "lengths": np.array(lengths)}, {})
        rows = list(range(len(lengths)))
        sources.append(
            Rows(files.Stored(path, files.read_header(path)["digest"]), rows, [person + row for row in rows])
        )
        person += len(lengths)
    return cropping.StoredCrops(Selection(sources, np.arange(person)), frames=100)


@pytest.mark.parametrize("window", [1 << 20, 600])
def test_an_epoch_draws_crops_in_proportion_to_duration(crops, rng, monkeypatch, window):
    monkeypatch.setattr(cropping, "WINDOW_VECTORS", window)
    drawn, people = map(np.concatenate, zip(*crops.epoch(4, rng), strict=True))
    assert np.bincount(people).tolist() == [10, 0, 1, 0, 3, 1, 5]
    assert len(crops) == len(drawn)
    assert (drawn[:, :, 0] == people[:, None]).all()
    steps = np.diff(drawn[:, :, 1])
    assert (steps[people != 2] == 1).all()
    assert set(steps[people == 2].ravel()) == {1, -29}  # the short one repeats


def test_one_long_recording_does_not_take_over(crops, rng, monkeypatch):
    monkeypatch.setattr(cropping, "ALLOWANCE", 2)
    limited = cropping.StoredCrops(crops._samples, frames=100)
    assert np.bincount(np.concatenate([people for _, people in limited.epoch(4, rng)])).tolist() == [
        5,
        0,
        1,
        0,
        3,
        1,
        5,
    ]


def test_the_crops_follow_from_the_generator(crops):
    def first(seed):
        return next(crops.epoch(4, np.random.default_rng(seed)))[0].tolist()

    assert first(0) == first(0) != first(1)
