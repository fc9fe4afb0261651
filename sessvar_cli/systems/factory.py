"""Going: use ArrayModel."""

from dataclasses import fields
from typing import Any

from sessvar_cli.arrays import Arrays


def to_arrays(model: Any) -> Arrays:
    return {field.name: getattr(model, field.name) for field in fields(model)}


def from_arrays(kind: Any, arrays: Arrays) -> Any:
    return kind(**{field.name: arrays[field.name] for field in fields(kind)})
