"""Array types, and the letters that docstrings use for their shapes.

T  feature vectors of one sample (3,657)    S  samples in a batch (256)
M  values in a feature vector (44)          P  people, or templates, in a batch
C  Gaussian components (512)                R  rank of a subspace (10 to 400)
G  regions of a face (9)                    N  trials
"""

from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sessvar_cli.errors import UserError

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]
Marks: TypeAlias = tuple[float, ...]  # where in its file a sample lies, such as a face's eyes


class BadArgument(UserError, ValueError):
    """An array or a number that a function cannot take."""


def checked(values: ArrayLike, name: str, *shape: int | str) -> Array:
    """The values as an array of finite numbers that is not empty. A letter in the shape stands for any size."""
    array = np.asarray(values)
    fits = array.ndim == len(shape) and all(
        isinstance(a, str) or a == b for a, b in zip(shape, array.shape, strict=True)
    )
    if not fits or not array.size:
        raise BadArgument(f"expected {name} of shape ({', '.join(map(str, shape))}), not {array.shape}")
    if array.dtype.kind not in "fiub" or not np.isfinite(array).all():
        raise BadArgument(f"{name} must hold finite numbers")
    return array


@dataclass(frozen=True, eq=False)
class ArrayModel:
    """A model whose fields are all arrays, and which is stored under their names."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    def to_arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def nested(group: str, arrays: Arrays) -> Arrays:
    """With `group/` before each name."""
    return {f"{group}/{name}": array for name, array in arrays.items()}


def by_group(arrays: Arrays) -> dict[str, Arrays]:
    """Undo `nested`."""
    groups: dict[str, Arrays] = {}
    for path, array in arrays.items():
        group, _, name = path.partition("/")
        groups.setdefault(group, {})[name] = array
    return groups
