"""The config keys that hold paths. They are known by their type, so that a plug-in's count too."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from sessvar_cli.config import syntax
from sessvar_cli.config.schema import Config, declared_sections, flatten
from sessvar_cli.config.syntax import Tree


def anchored(tree: Tree, folder: Path) -> Tree:
    """With every path made absolute, in variants too."""
    return changed(tree, lambda path: os.path.normpath(folder / path.expanduser()))


def changed(tree: Tree, change: Callable[[Path], str]) -> Tree:
    """With every path passed through a function."""
    values = flatten(tree)
    plain = {key: key.split(".", 2)[-1] if key.startswith("variants.") else key for key in values}
    sections = declared_sections(frozenset(key.partition(".")[0] for key in plain.values()))
    words = dict([*_path_keys(Config), *_path_keys(sections)])
    paths = {
        key: change(Path(str(value).replace("\\", "/")))
        for key, value in values.items()
        if plain[key] in words and isinstance(value, str | Path) and str(value).lower() not in words[plain[key]]
    }
    return syntax.merge(tree, syntax.nest(paths))


def _path_keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Each key that may hold a path, with the words that it may hold instead."""
    for name, field in model.model_fields.items():
        key = prefix.rstrip(".") if name == "root" else prefix + name
        choices = get_args(field.annotation) or (field.annotation,)
        if Path in choices:
            yield key, [word for choice in choices for word in get_args(choice)]
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _path_keys(field.annotation, f"{key}.")
