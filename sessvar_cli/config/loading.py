"""From a YAML file or a bundled name, and overrides, to a validated config."""

import os
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sessvar_cli.config import syntax
from sessvar_cli.config.schema import SYSTEMS, Config, Settings, flatten
from sessvar_cli.config.slurm_keys import Resources
from sessvar_cli.config.syntax import Tree
from sessvar_cli.errors import Problems, UserError, suggest

PATHS = ("data", "protocol", "annotations", "work", "imports.ubm", "imports.isv", "imports.jfa")


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("sessvar_configs"))).glob("*.yaml"))}


def load(source: str, overrides: Mapping[str, Any] = {}) -> Config:
    """`overrides` has dotted keys; paths in it are relative to the current folder."""
    tree = syntax.merge(_anchored({"work": "work"}, Path.cwd()), _read(source, Path.cwd(), ()))
    return override(tree, overrides)


def override(base: Config | Tree, overrides: Mapping[str, Any]) -> Config:
    tree = base.model_dump(mode="json") if isinstance(base, Config) else base
    config = _validate(syntax.merge(tree, _anchored(syntax.nest(overrides), Path.cwd())))
    for name in config.variants:
        if name in SYSTEMS:
            raise UserError(f"variants.{name} has the name of a built-in system. Choose another name.")
    for name in (*config.variants, *config.systems, *config.fusion.systems):
        resolve_system(config, name)
    if "fusion" in config.fusion.systems:
        raise UserError("fusion.systems includes 'fusion' itself. Remove it.")
    return config


def derived(source: str, overrides: Mapping[str, Any]) -> Tree:
    """The content of a config file that equals a config with overrides, wherever it is saved."""
    path = locate(source, Path.cwd())
    parent = path.stem if path in bundled().values() else str(path)
    return {"extends": parent} | _anchored(syntax.nest(overrides), Path.cwd())


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """The overrides that --set KEY=VALUE gives."""
    overrides = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise UserError(f"--set {text} has no value. Write KEY=VALUE, as in --set isv.n_x=80.")
        overrides[key.strip().lower()] = syntax.parse(value, f"--set {key}")
    return overrides


def resolve_system(config: Config, name: str) -> tuple[str, Config]:
    """A system's kind, and the config as that system sees it."""
    if name in SYSTEMS:
        return name, config
    if name not in config.variants:
        raise UserError(f"There is no system '{name}'. {suggest(name, [*SYSTEMS, *config.variants])}")
    changes, kinds = dict(config.variants[name]), [kind for kind in SYSTEMS if kind != "fusion"]
    kind = str(changes.pop("system", "")).lower()
    if kind not in kinds:
        raise UserError(f"variants.{name}.system must name a system. {suggest(kind, kinds)}")
    for key in changes.keys() - Settings.model_fields.keys():
        raise UserError(f"A variant cannot set '{key}'. {suggest(key, Settings.model_fields)}")
    return kind, _validate(syntax.merge(config.model_dump(mode="json"), changes), f"variants.{name}.")


def locate(source: str, folder: Path) -> Path:
    """A file, relative to the folder, or else a bundled config."""
    if (path := folder / source.replace("\\", "/")).is_file():
        return path.absolute()
    if source.lower() in bundled():
        return bundled()[source.lower()]
    raise UserError(f"'{source}' is neither a config file nor a bundled config. {suggest(source, bundled())}")


def _read(source: str, folder: Path, children: tuple[Path, ...]) -> Tree:
    path = locate(source, folder)
    if path.resolve() in children:
        raise UserError(f"{path} extends itself. Break the circle of 'extends' keys.")
    with path.open("rb") as file:
        tree = syntax.parse(file.read(syntax.MAX_BYTES + 1), str(path)) or {}
    if not isinstance(tree, dict):
        raise UserError(f"{path} is not a config. Write one 'key: value' on each line.")
    parent = tree.pop("extends", None)
    base = _read(str(parent), path.parent, (*children, path.resolve())) if parent else {}
    return syntax.merge(base, _anchored(tree, path.parent))


def _anchored(tree: Tree, folder: Path) -> Tree:
    """With every path made absolute."""
    paths = {
        key: os.path.normpath(folder / Path(str(value).replace("\\", "/")).expanduser())
        for key, value in flatten(tree).items()
        if key in PATHS and isinstance(value, str | Path)
    }
    return syntax.merge(tree, syntax.nest(paths))


def _validate(tree: Tree, prefix: str = "") -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            key = ".".join(part for part in fault["loc"] if isinstance(part, str) and "[" not in part)
            faults.setdefault(key, _explain(key, prefix, fault))
        raise Problems(faults.values()) from error


def _explain(key: str, prefix: str, fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        section, _, name = key.rpartition(".")
        keys = [*flatten(Config().model_dump()), *Config.model_fields, "extends"]
        keys += [f"{section}.{field}" for field in Resources.model_fields if section.startswith("slurm.stages.")]
        if isinstance(fault["input"], dict) and fault["input"]:
            key = f"{key}.{next(iter(flatten(fault['input'])), '')}"
        namesakes = [other for other in keys if other.endswith(f".{name}")]
        hint = f"Did you mean '{namesakes[0]}'?" if namesakes else suggest(key, keys)
        return f"Unknown config key '{prefix}{key}'. {hint}"
    if not key:
        return f"{prefix}{fault['msg'].removeprefix('Value error, ')}."
    reason = "it holds further keys, as in 'ubm: {components: 256}'" if fault["type"] == "model_type" else fault["msg"]
    return f"{prefix}{key} cannot be '{syntax.show(fault['input'])}': {reason[0].lower()}{reason[1:]}."
