"""From a YAML file or a bundled name, and overrides, to a validated config."""

import os
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sessvar_cli import registry
from sessvar_cli.config import locations, syntax
from sessvar_cli.config.schema import FUSION, Config, Settings, declared_sections, flatten
from sessvar_cli.config.slurm_keys import Resources
from sessvar_cli.config.syntax import Tree
from sessvar_cli.errors import Problems, UserError, suggest

NO_SETTINGS = ("data", "protocol", "database", "annotations", "work", "systems", "slurm")


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("sessvar_configs"))).glob("*.yaml"))}


def load(source: str | os.PathLike[str], overrides: Mapping[str, Any] = {}) -> Config:
    """`overrides` has dotted keys; paths in it are relative to the current folder."""
    tree = locations.anchored({"work": "work"}, Path.cwd())
    for path, changes in reversed(_lineage(os.fspath(source))):
        tree = _overlay(tree, locations.anchored(changes, path.parent))
    return override(tree, overrides)


def override(base: Config | Tree, overrides: Mapping[str, Any]) -> Config:
    tree = base.model_dump(mode="json") if isinstance(base, Config) else base
    config = validate(_overlay(tree, locations.anchored(syntax.nest(overrides), Path.cwd())))
    for name in config.variants:
        if name == FUSION or name in registry.SYSTEMS:
            raise UserError(f"variants.{name} has the name of a system. Choose another name.")
    for name in (*config.variants, *config.systems, FUSION):
        resolve_system(config, name)
        for member in config.members(name):
            if resolve_system(config, member)[0] == FUSION:
                raise UserError(f"The fusion '{name}' includes the fusion '{member}'. List single systems instead.")
    return config


def derived(source: str, overrides: Mapping[str, Any]) -> Tree:
    """The content of a config file that equals a config with overrides, wherever it is saved."""
    path = locate(source, Path.cwd())
    parent = path.stem if path in bundled().values() else str(path)
    return {"extends": parent} | locations.anchored(syntax.nest(overrides), Path.cwd())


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
    kind = config.kind(name)
    if kind != FUSION and kind not in registry.SYSTEMS:
        kinds = [*registry.SYSTEMS.names(), FUSION]
        if name in config.variants:
            raise UserError(
                f"variants.{name}.system: '{kind}' is no system or installed plug-in. {suggest(kind, kinds)}"
            )
        raise UserError(f"There is no system '{name}'. {suggest(name, [*kinds, *config.variants])}")
    if name not in config.variants:
        return kind, config
    changes = {key: value for key, value in config.variants[name].items() if key != "system"}
    for key in changes.keys() & Config.model_fields.keys() - Settings.model_fields.keys():
        raise UserError(f"A variant cannot set '{key}', which holds for the whole experiment.")
    return kind, validate(syntax.merge(config.model_dump(mode="json"), changes), f"variants.{name}.")


def locate(source: str, folder: Path) -> Path:
    """A file, relative to the folder, or else a bundled config."""
    if (path := folder / source.replace("\\", "/")).is_file():
        return path.absolute()
    if source.lower() in bundled():
        return bundled()[source.lower()]
    raise UserError(f"'{source}' is neither a config file nor a bundled config. {suggest(source, bundled())}")


def recipe_of(source: str) -> str | None:
    """The nearest bundled config that the source is or extends."""
    return next((path.stem for path, _ in _lineage(source) if path in bundled().values()), None)


def departures(recipe: str | None, config: Config) -> dict[str, Any]:
    """The settings that differ from the recipe's or, without one, from the defaults."""
    theirs = flatten((load(recipe) if recipe else Config()).model_dump(mode="json"))
    ours = flatten(config.model_dump(mode="json"))
    changed = {key: value for key, value in ours.items() if syntax.show(value) != syntax.show(theirs.get(key))}
    hidden = {key for key in changed if key.partition(".")[0] in NO_SETTINGS}
    for name, (key, value) in product(config.variants, changed.items()):  # one change may have reached every variant
        if syntax.show(ours.get(f"variants.{name}.{key}")) == syntax.show(value):
            hidden.add(f"variants.{name}.{key}")
    return {key: value for key, value in changed.items() if key not in hidden}


def _lineage(source: str) -> list[tuple[Path, Tree]]:
    """A config's file and content, then those of the one that it extends, and so on."""
    found: list[tuple[Path, Tree]] = []
    parent: object = source
    while parent or not found:
        path = locate(str(parent), found[-1][0].parent if found else Path.cwd())
        if any(path.samefile(child) for child, _ in found):
            raise UserError(f"{path} extends itself. Break the circle of 'extends' keys.")
        with path.open("rb") as file:
            tree = syntax.parse(file.read(syntax.MAX_BYTES + 1), str(path)) or {}
        if not isinstance(tree, dict):
            raise UserError(f"{path} is not a config. Write one 'key: value' on each line.")
        parent = tree.pop("extends", None)
        found.append((path, tree))
    return found


def _overlay(base: Tree, changes: Tree) -> Tree:
    """The base with the changes.

    What a variant sets wins over a later change, unless the change would then do nothing: where all the systems
    in use that read the same input set a key themselves, it reaches them all.
    """
    merged, changed = syntax.merge(base, changes), flatten(changes)
    if not base.get("variants"):
        return merged
    try:
        config = Config.model_validate({key: merged[key] for key in ("systems", "fusion", "variants") if key in merged})
        readers: dict[str, list[str]] = {}
        for name in config.in_use():
            readers.setdefault(registry.SYSTEMS[config.kind(name)].reads, []).append(name)
    except (ValidationError, UserError):  # named when the whole config is checked
        return merged
    for names in readers.values():
        for key in changed.keys() - {"norm"}:
            places = {f"variants.{name}.{key}" for name in names}
            if places <= flatten(merged).keys():
                merged = syntax.merge(merged, syntax.nest(dict.fromkeys(places - changed.keys(), changed[key])))
    return merged


def validate(tree: Tree, prefix: str = "") -> Config:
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
        return _unknown(key, prefix, fault["input"])
    reason = fault["msg"].removeprefix("Value error, ")
    if not key:
        return f"{prefix}{reason}."
    if fault["type"] == "model_type":
        reason = "it holds further keys, as in 'ubm: {components: 256}'"
    return f"{prefix}{key} cannot be '{syntax.show(fault['input'])}': {reason[0].lower()}{reason[1:]}."


def _unknown(key: str, prefix: str, value: Any) -> str:
    section, _, name = key.rpartition(".")
    defaults = Config().model_dump() | declared_sections(frozenset([section]))().model_dump()
    keys = [*flatten(defaults), *defaults, "extends"]
    if section.startswith("slurm.stages."):
        keys += [f"{section}.{field}" for field in Resources.model_fields]
    if isinstance(value, dict) and value:
        key = f"{key}.{next(iter(flatten(value)), '')}"
    namesakes = [other for other in keys if other.endswith(f".{name}")]
    hint = f"Did you mean '{namesakes[0]}'?" if namesakes else suggest(key, keys)
    return f"Unknown config key '{prefix}{key}'. {hint}"
