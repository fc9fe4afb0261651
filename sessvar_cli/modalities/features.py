"""Files that hold feature vectors already."""

import io
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from sessvar_cli.arrays import Array, Arrays, Marks
from sessvar_cli.config.schema import Config
from sessvar_cli.formats import bob
from sessvar_cli.modalities.modality import Modality, Trait


class FeatureFiles(Modality):
    name = "features"
    plural = "feature files"
    suffixes = (".npy", ".h5", ".hdf5")
    recipe: ClassVar[Mapping[str, Any]] = {"extends": "paper", "modality": "features"}
    front_ends: ClassVar[Mapping[str, str]] = {"vectors": "imported", "frames": "imported"}
    stands_in = True
    traits: ClassVar[Mapping[str, Trait]] = {
        "amount": Trait(np.log(3), low="it holds too few vectors"),
        "spread": Trait(
            np.log(2), "its vectors vary far less than the model's", "its vectors vary far more than the model's"
        ),
    }

    def measure(self, decoded: Array, marks: Marks | None, config: Config) -> Arrays:
        return {"amount": np.log([len(decoded)]), "spread": np.log([decoded.std(0).mean() + 1e-12])}

    def decode(self, data: bytes) -> Array:
        return bob.read_features(data)

    def from_array(self, array: Array) -> Array:
        content = io.BytesIO()
        np.save(content, array, allow_pickle=False)  # so that it meets the checks of a file
        return self.decode(content.getvalue())
