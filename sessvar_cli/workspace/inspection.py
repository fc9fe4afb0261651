"""Describing an artifact or one of its files."""

from pathlib import Path
from typing import Any

from sessvar_cli.errors import UserError
from sessvar_cli.workspace import files
from sessvar_cli.workspace.manifest import Manifest, superseded


def describe(path: Path) -> dict[str, Any]:
    """Facts by name. A file is also checked against its checksums."""
    if path.is_file() and path.suffix != ".json":
        header, _ = files.read(path)
        del header["checksums"]
        return header | {"datasets": files.shapes(path), "checksums": "all match"}
    folder = path.parent if path.is_file() else path
    manifest = Manifest.read(folder)
    present = sorted(folder.glob("*.h5"))
    if manifest is None:
        if not present:
            raise UserError(f"{path} is not an artifact. 'sessvar path STAGE CONFIG' prints where they are.")
        return {"state": f"incomplete: {len(present)} files and no manifest"} | describe(present[0])
    work = folder.resolve().parent.parent
    size = sum(file.stat().st_size for file in present)
    facts = {
        "stage": f"{manifest.stage} ({manifest.label})",
        "state": "superseded: an input was redone" if superseded(work, manifest) else "complete",
        "files": f"{len(present)} of {len(manifest.parts)}, {size_text(size)}",
        "created": f"{manifest.created} by sessvar {manifest.sessvar}",
        "digest": manifest.digest,
        "inputs": list(manifest.inputs),
        "settings": manifest.settings,
    }
    if present:
        facts[f"datasets of {present[0].name}"] = files.shapes(present[0])
    return facts


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
