"""Changing values in a config file, and nothing else in it."""

import math
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from sessvar_cli.config import loading
from sessvar_cli.config.schema import flatten
from sessvar_cli.errors import UserError
from sessvar_cli.workspace.publish import publishing

HEADING = "# Chosen on dev"


def own_file(source: str) -> Path:
    """The user's config file, which unlike a bundled one may be changed."""
    path = loading.locate(source, Path.cwd())
    if path in loading.bundled().values():
        raise UserError(f"'{source}' is bundled, and cannot be changed. Use a file that says 'extends: {source}'.")
    return path


def keep(path: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Make the file mean what it does with --set for each of these. Returns the keys that changed."""
    before = flatten(loading.load(str(path)).model_dump(mode="json"))
    after = flatten(loading.load(str(path), settings).model_dump(mode="json"))
    changes = {key: value for key, value in after.items() if key not in before or before[key] != value}
    if changes:
        try:
            text = path.read_bytes().decode()
        except UnicodeDecodeError as error:
            raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8, and run this again.") from error
        with publishing(path.resolve()) as temporary:
            temporary.write_bytes(rewritten(text, changes).encode())
            shutil.copymode(path, temporary)
    return changes


def rewritten(text: str, changes: Mapping[str, Any]) -> str:
    """A dotted key that the text has gets its new value in place. The others are added."""
    newline = "\r\n" if "\r\n" in text else "\n"
    root = yaml.compose(text, yaml.BaseLoader)
    spans = dict(_spans(root))
    edits = []
    for key, span in spans.items():
        if key in changes:
            comments = [newline + comment for comment in re.findall(r"(?<=\s)#[^\r\n]*", text[span])]
            edits.append((span, "".join([f": {_typed(changes[key])}", *comments, newline if comments else ""])))
    if added := [f"{key}: {_typed(value)}" for key, value in changes.items() if key not in spans]:
        if isinstance(root, yaml.MappingNode) and root.flow_style:
            place, new = root.start_mark.index + 1, "".join(f"{entry}, " for entry in added)
        else:
            place, indent = (root.end_mark.index, " " * root.start_mark.column) if root else (len(text), "")
            new = newline.join(["", HEADING, *(indent + entry for entry in added), ""])
        edits.append((slice(place, place), new))
    for span, new in sorted(edits, key=lambda edit: edit[0].start, reverse=True):
        text = text[: span.start] + new + text[span.stop :]
    return text


def _spans(node: yaml.Node | None, prefix: str = "") -> Iterator[tuple[str, slice]]:
    """Each dotted key that has a value, and the text from its colon to that value's end."""
    for key, value in node.value if node else ():
        name = prefix + key.value.lower()
        if isinstance(value, yaml.MappingNode):
            yield from _spans(value, f"{name}.")
        else:
            last = value.value[-1] if isinstance(value, yaml.SequenceNode) and not value.flow_style else value
            yield name, slice(key.end_mark.index, last.end_mark.index)


def _typed(value: Any) -> str:
    """On one line. Text needs no quotes to stay text, since configs have no other type."""
    if isinstance(value, str) and re.fullmatch(r"[\d.]+|true|false", value):
        return value
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=math.inf).strip()[1:-1]
