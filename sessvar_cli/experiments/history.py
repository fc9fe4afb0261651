"""The finished experiments of a work folder."""

import logging
from pathlib import Path
from typing import Any

from sessvar_cli.evaluation.summary import Row
from sessvar_cli.stages.evaluating import data_fingerprint, read_row
from sessvar_cli.workspace.files import Damaged, Replaced, Stored
from sessvar_cli.workspace.manifest import manifests, superseded, with_implied

log = logging.getLogger(__name__)


def finished(work: Path) -> list[Row]:
    """Oldest first. A result whose inputs were since redone with another outcome is left out.

    So are the single folds of an experiment whose mean is listed.
    """
    current = {folder: one for folder, one in manifests(work, "evaluate").items() if not superseded(work, one)}
    folds = {work / name for manifest in current.values() for name in manifest.inputs}
    rows = {}
    for folder, manifest in current.items():
        data = data_fingerprint(manifest.data)[:6]
        for name, part in manifest.parts.items() if folder not in folds else ():
            try:
                row = read_row(Stored(folder / f"{name}.h5", part["digest"]), manifest.label, manifest.settings)
            except (Damaged, Replaced) as error:
                log.warning("%s Run its experiment again to list it.", error)
                continue
            row["settings"].pop("norm", None)
            row = _failure_rates(row) | row | {"data": data, "created": manifest.created}
            rows[manifest.label, name, data, str(sorted(described(row).items()))] = row
    return list(rows.values())


def described(row: Row) -> dict[str, Any]:
    """What tells experiments apart. The `evaluation` keys do not: they move neither EER nor HTER."""
    settings = {key: value for key, value in with_implied(row["settings"]).items() if not key.startswith("evaluation.")}
    return settings | {"data": row["data"]}


def _failure_rates(row: Row) -> Row:
    """For rows of release 0.1.0, which hold only a count: FRR = FTA + FNMR (1 - FTA), as in ISO/IEC 19795-1."""
    rates: Row = {}
    for group in ("dev", "eval"):
        if (failed := row.get(f"{group}_not_acquired")) is not None:
            fta = failed / (failed + row[f"{group}_genuine"] + row[f"{group}_impostor"])
            rates |= {f"{group}_fta": 100 * fta, f"{group}_frr_with_fta": 100 * fta + row[f"{group}_frr"] * (1 - fta)}
    return rates
