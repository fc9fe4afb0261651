"""How much within- and between-class variation the client offsets keep (section 6)."""

from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array


class Scatter(NamedTuple):
    """Sums from which the scatter matrices' traces follow. Those of batches of whole people add."""

    size: float
    total: Array  # of the vectors
    squares: float  # of the vectors' squared lengths
    class_squares: float  # the same, with each vector replaced by its person's mean

    @classmethod
    def of(cls, vectors: Array, person: Array) -> "Scatter":
        """Of vectors (S, D) and the person of each."""
        vectors = vectors.astype(np.float64)
        classes = [vectors[person == one] for one in np.unique(person)]
        class_squares = sum(np.sum(rows.sum(0) ** 2) / len(rows) for rows in classes)
        return cls(len(vectors), vectors.sum(0), float(np.vdot(vectors, vectors)), class_squares)

    @property
    def within(self) -> float:
        return self.squares - self.class_squares

    @property
    def between(self) -> float:
        return self.class_squares - self.total @ self.total / self.size


def ratios(client: Scatter, whole: Scatter) -> tuple[float, float]:
    """Eq. 43 and 44, from the scatter of d and of d + u."""
    return float(client.within / whole.within), float(client.between / whole.between)
