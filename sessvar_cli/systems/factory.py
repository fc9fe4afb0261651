"""From stored arrays to a system."""

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from sessvar_cli.arrays import Arrays
from sessvar_cli.models.backend import PLDA, Backend
from sessvar_cli.models.factor import FactorModel
from sessvar_cli.models.gmm import GMM
from sessvar_cli.models.subspace import Subspace
from sessvar_cli.systems.base import System
from sessvar_cli.systems.embedding import EmbeddingSystem, ivectors
from sessvar_cli.systems.mixture import STATISTICS, FactorSystem, HistogramSystem

Model = TypeVar("Model", bound=Any)


class Recipe(NamedTuple):
    """What a system needs besides its trained arrays."""

    kind: str
    relevance: float = 4.0
    passes: int = 1
    plda: bool = False


def to_arrays(model: Any) -> Arrays:
    """A model's fields by name. Every model is a dataclass of arrays."""
    return {field.name: getattr(model, field.name) for field in fields(model)}


def from_arrays(kind: type[Model], arrays: Arrays) -> Model:
    return kind(**{field.name: arrays[field.name] for field in fields(kind)})


def build(recipe: Recipe, trained: Mapping[str, Arrays]) -> System:
    """`trained` holds those of ubm, factors, subspace and backend that the system has."""
    if recipe.kind == "mrh":
        return HistogramSystem()
    if "backend" in trained:
        backend = from_arrays(Backend, trained["backend"])
        plda = from_arrays(PLDA, trained["backend"]) if recipe.plda else None
        if "subspace" not in trained:
            return EmbeddingSystem(("embeddings",), itemgetter("embeddings"), backend, plda)
        return EmbeddingSystem(STATISTICS, partial(ivectors, from_arrays(Subspace, trained["subspace"])), backend, plda)
    ubm = from_arrays(GMM, trained["ubm"])
    if "factors" in trained:
        return FactorSystem(ubm, from_arrays(FactorModel, trained["factors"]), recipe.passes)
    return FactorSystem(ubm, FactorModel.relevance_map(ubm.variances, recipe.relevance), passes=1)
