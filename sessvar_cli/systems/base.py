"""What every system offers."""

from abc import ABC, abstractmethod

import numpy as np

from sessvar_cli.arrays import Array, Arrays


class System(ABC):
    """`samples` holds the datasets named in `fields`, one row a sample; `owner` (S,) numbers the templates."""

    fields: tuple[str, ...]

    @abstractmethod
    def enroll(self, samples: Arrays, owner: Array) -> Array:
        """One row for each model."""

    @abstractmethod
    def prepare(self, samples: Arrays, owner: Array) -> Array:
        """One row for each probe."""

    def compare(self, models: Array, probes: Array) -> Array:
        """Every model's score for every probe."""
        return (models @ probes.T).astype(np.float32, copy=False)
