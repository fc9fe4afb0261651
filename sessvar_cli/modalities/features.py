"""Files that hold feature vectors already."""

import io
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.formats import bob
from sessvar_cli.modalities.modality import Modality


class FeatureFiles(Modality):
    name = "features"
    plural = "feature files"
    suffixes = (".npy", ".h5", ".hdf5")
    recipe: ClassVar[Mapping[str, Any]] = {"extends": "paper", "modality": "features"}
    front_ends: ClassVar[Mapping[str, str]] = {"vectors": "imported", "frames": "imported"}
    stands_in = True

    def decode(self, data: bytes) -> Array:
        return bob.read_features(data)

    def from_array(self, array: Array) -> Array:
        content = io.BytesIO()
        np.save(content, array, allow_pickle=False)  # so that it meets the checks of a file
        return self.decode(content.getvalue())
