"""Models and features in the HDF5 layouts of Bob, and features in .npy files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.models.factor import FactorModel
from sessvar_cli.models.gmm import GMM

MAX_VALUES = 1 << 28  # in one array
MAX_DIMENSIONS = 1024
MAX_MAGNITUDE = 1e15  # squares of anything larger overflow float32


def read_array(data: bytes) -> Array:
    """From the bytes of a .npy file, or of an HDF5 file with one array. ValueError says why not."""
    try:
        if data.startswith(b"\x93NUMPY"):
            return np.load(io.BytesIO(data), allow_pickle=False)
        with h5py.File(io.BytesIO(data), "r") as file:
            names = [name for name in ("array", "features") if name in file] or list(file)
            if len(names) != 1:
                raise ValueError("it must hold one dataset, or one named 'array' or 'features'")
            return stored(file, names[0])
    except (OSError, EOFError, KeyError, MemoryError) as error:
        raise ValueError("it is not a sound .npy or HDF5 file") from error


def read_features(data: bytes) -> Array:
    """Vectors (T, M) from the bytes of a .npy file, or of an HDF5 file. ValueError says why not."""
    vectors = read_array(data)
    if vectors.ndim == 3 and len(vectors) == 1:  # Bob's oldest files
        vectors = vectors[0]
    if vectors.ndim != 2 or not vectors.size or vectors.shape[1] > MAX_DIMENSIONS:
        raise ValueError(f"its shape is {vectors.shape}, not (vectors, up to {MAX_DIMENSIONS} dimensions)")
    return _finite(vectors, "it").astype(np.float32)


def read_ubm(data: bytes, origin: Path) -> GMM | None:
    """From a new or a legacy GMM file, or an ISV projector. None if the file holds no GMM."""
    with _reading(data, origin) as file:
        root = file["Projector"] if "Projector" in file else file  # noqa: SIM401
        if "gaussians" in root:
            weights = _array(root, "weights").ravel()
            means, variances = (_array(root, f"gaussians/{name}") for name in ("means", "variances"))
        elif "m_weights" in root:
            weights = _array(root, "m_weights").ravel()
            means, variances = (
                np.array([_array(root, f"m_gaussians{c}/{name}").ravel() for c in range(len(weights))])
                for name in ("m_mean", "m_variance")
            )
        else:
            return None
        if means.ndim != 2 or means.shape != variances.shape or len(means) != len(weights):
            raise ValueError("its weights, means and variances differ in shape")
        if variances.min() <= 0 or weights.min() < 0 or abs(weights.sum() - 1) > 1e-3:
            raise ValueError("its variances are not positive, or its weights do not sum to 1")
        return GMM(np.maximum(weights, 1e-300), means, variances)


def read_factors(data: bytes, origin: Path, ubm: GMM, kind: str) -> FactorModel:
    """U and d, and for JFA also V, as subspaces of the given UBM."""
    own = read_ubm(data, origin)
    with _reading(data, origin) as file:
        root = file["Enroller"] if "Enroller" in file else file  # noqa: SIM401
        shape = ubm.means.shape
        if own and (own.means.shape != shape or not np.allclose(own.means, ubm.means)):
            raise ValueError("it was trained with another UBM than the imported one")
        if "U" not in root or ("V" in root) != (kind == "jfa"):
            raise ValueError(f"it is not {'a JFA file, with U, V' if kind == 'jfa' else 'an ISV file, with U'} and d")
        D = _array(root, "d")
        U = _array(root, "U")
        V = _array(root, "V") if kind == "jfa" else np.empty((D.size, 0))
        if D.size != ubm.means.size or any(basis.shape[-2:-1] != (D.size,) for basis in (U, V)):
            raise ValueError(f"its supervectors have {D.size} values, and the UBM's have {shape[0]} x {shape[1]}")
        U, V = (basis.reshape(*shape, basis.shape[-1]).astype(np.float32) for basis in (U, V))
        return FactorModel(ubm.variances, D.reshape(shape), U, V)


def write_ubm(path: Path, ubm: GMM, variance_floor: float) -> None:
    """In the layout that `GMMMachine.from_hdf5` of bob.learn.em 3 reads. Python writes it, to report a full disk."""
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.attrs.update(file_version="1.0", writer_class="<class 'bob.learn.em.GMMMachine'>")
        file.update(n_gaussians=len(ubm.weights), trainer="ml", convergence_threshold=5e-4, max_fitting_steps=25)
        file.update(weights=ubm.weights, update_means=True, update_variances=True, update_weights=True)
        gaussians = file.create_group("gaussians")
        gaussians.update(means=ubm.means, variances=ubm.variances)
        gaussians["variance_thresholds"] = min(variance_floor, ubm.variances.min())
    path.write_bytes(content.getvalue())


@contextmanager
def _reading(data: bytes, origin: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(io.BytesIO(data), "r") as file:
            yield file
    except (OSError, KeyError, ValueError) as error:
        reason = error if isinstance(error, ValueError) else "it is not a sound HDF5 file in one of Bob's layouts"
        raise UserError(f"Cannot import {origin}: {reason}. Check that it is the right file.") from error


def stored(group: h5py.Group, name: str) -> Array:
    """A dataset's values, unless they lie in another file or are too many. ValueError says so."""
    dataset = group[name]
    if not isinstance(dataset, h5py.Dataset) or dataset.is_virtual or dataset.external:
        raise ValueError(f"'{name}' is not an array stored in the file")
    if (dataset.size or 0) > MAX_VALUES:
        raise ValueError(f"'{name}' has more than {MAX_VALUES:,} values, the limit")
    return np.asarray(dataset[()])


def _array(group: h5py.Group, name: str) -> Array:
    return _finite(stored(group, name), f"'{name}'").astype(np.float64)


def _finite(array: Array, name: str) -> Array:
    if array.dtype.kind not in "fiu" or not (np.abs(array) < np.float64(MAX_MAGNITUDE)).all():
        raise ValueError(f"{name} holds values that are not finite numbers below {MAX_MAGNITUDE:g}")
    return array
