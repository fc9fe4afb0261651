"""Array types, and the letters that docstrings use for their shapes.

T  feature vectors of one sample (3,657)    S  samples in a batch (256)
M  values in a feature vector (44)          P  people, or templates, in a batch
C  Gaussian components (512)                R  rank of a subspace (10 to 400)
G  regions of a face (9)                    N  trials
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]
Marks: TypeAlias = tuple[float, ...]  # where in its file a sample lies, such as a face's eyes
