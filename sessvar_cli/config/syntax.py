"""YAML as configs use it: every value is text until the schema says otherwise, so `007` and `5e-4` survive."""

from collections.abc import Mapping
from typing import Any

import yaml

from sessvar_cli.errors import UserError

MAX_BYTES, MAX_DEPTH = 1 << 16, 8
Tree = dict[str, Any]


def parse(source: bytes | str, origin: str) -> Any:
    """Mappings, lists, text and None. Keys are in lower case, and `a.b: 1` means `a: {b: 1}`."""
    if len(source) > MAX_BYTES:
        raise UserError(f"{origin} is larger than {MAX_BYTES // 1024} kB, the limit for a config. Is it one?")
    try:
        depth = 0
        for event in yaml.parse(source, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise UserError(f"{origin} is nested more than {MAX_DEPTH} deep. No config key needs that.")
            if isinstance(event, yaml.AliasEvent):
                raise UserError(f"{origin} uses a YAML alias. Write the value out, or use 'extends'.")
        return _convert(yaml.compose(source, yaml.BaseLoader), origin)
    except yaml.reader.ReaderError as error:
        raise UserError(f"{origin} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{origin}:{line}: not valid YAML: {error.problem}. "
            "Write 'key: value', indent with spaces, and put backslashes in single quotes."
        ) from error


def nest(flat: Mapping[str, Any]) -> Tree:
    """{"isv.n_x": 40} to {"isv": {"n_x": 40}}"""
    tree: Tree = {}
    for dotted, value in flat.items():
        if dotted.count(".") > MAX_DEPTH:
            raise UserError(f"The key '{dotted[:40]}...' is nested more than {MAX_DEPTH} deep. Check its name.")
        for key in reversed(dotted.strip().lower().split(".")):
            value = {key: value}
        tree = merge(tree, value)
    return tree


def merge(base: Tree, overlay: Tree) -> Tree:
    merged = dict(base)
    for key, value in overlay.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def dump(tree: Tree) -> str:
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)


def show(value: Any) -> str:
    """A value as it would be typed after --set KEY=."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _convert(node: yaml.Node | None, origin: str) -> Any:
    if isinstance(node, yaml.MappingNode):
        entries: Tree = {}
        for key, value in node.value:
            name = str(key.value).lower()
            if name in entries:
                raise UserError(f"{origin}:{key.start_mark.line + 1}: '{name}' is given twice. Keep one.")
            entries[name] = _convert(value, origin)
        return nest(entries)
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, origin) for item in node.value]
    if isinstance(node, yaml.ScalarNode) and (node.style or node.value.lower() not in ("", "~", "null")):
        return node.value
    return None
