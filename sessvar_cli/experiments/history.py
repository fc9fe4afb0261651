"""The finished experiments of a work folder."""

import logging
from pathlib import Path

from sessvar_cli.config.syntax import show
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.reporting.tables import Table, figure
from sessvar_cli.stages.evaluating import read_row
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.files import Damaged, Replaced, Stored
from sessvar_cli.workspace.manifest import manifests, superseded

log = logging.getLogger(__name__)


def finished(work: Path) -> list[Row]:
    """Oldest first. A result whose inputs were since redone with another outcome is left out."""
    rows = {}
    for folder, manifest in manifests(work, "evaluate").items():
        if not superseded(work, manifest):
            data = digests.of_value({key: value for key, value in manifest.data.items() if key != "training list"})[:6]
            for name, part in manifest.parts.items():
                try:
                    row = read_row(Stored(folder / f"{name}.h5", part["digest"]), manifest.label, manifest.settings)
                except (Damaged, Replaced) as error:
                    log.warning("%s Run its experiment again to list it.", error)
                    continue
                row["settings"].pop("norm")
                rows[manifest.label, name, data, str(row["settings"])] = row | {
                    "data": data,
                    "created": manifest.created,
                }
    return list(rows.values())


def table(rows: list[Row]) -> Table:
    """With a column for each setting in which they differ."""
    varied: dict[str, set[str]] = {}
    described = [row["settings"] | {"data": row["data"]} for row in rows]
    for settings in described:
        for key, value in settings.items():
            varied.setdefault(key, set()).add(show(value))
    keys = [key for key, values in varied.items() if len(values) > 1]
    cells = [
        [
            row["system"],
            row["norm"],
            *(show(settings.get(key, "-")) for key in keys),
            figure(row["dev_eer"]),
            figure(row["eval_hter"]),
        ]
        for row, settings in zip(rows, described, strict=True)
    ]
    notes = ["data: a fingerprint of the samples and lists."] if "data" in keys else []
    return Table("Finished experiments", ["system", "norm", *keys, "dev EER", "eval HTER"], cells, 2, notes)
