"""Writing a trained system, with its cohort and threshold, to one file."""

from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli.arrays import Arrays
from sessvar_cli.config.schema import Settings
from sessvar_cli.errors import UserError
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.scoring.normalisation import USES_T_MODELS, USES_Z_PROBES
from sessvar_cli.stages.matching import Score
from sessvar_cli.stages.normalising import RawScores, Znorm
from sessvar_cli.stages.pools import Selection
from sessvar_cli.stages.runner import Runner
from sessvar_cli.workspace import files


def pack(experiment: Experiment, runner: Runner, path: Path) -> dict[str, Any]:
    """Pack the row of the results table that is selected on dev, and return what the file says of it."""
    row = next(row for row in runner.read(experiment.evaluations, experiment.rows) if row["selected"])
    calibration = experiment.calibration(row["system"], row["norm"])
    members = [one.score if isinstance(one, Znorm) else one for one in calibration.members.values()]
    if any(member.method != "linear" for member in members):
        raise UserError("Exact scoring would need the cohort's features, and cannot be packed. Set scoring=linear.")
    top = experiment.config.cohort.top

    def gather() -> Arrays:
        arrays = {
            f"calibration/{name}": array for name, array in calibration.stored().read("weights", "offset").items()
        }
        for index, member in enumerate(members):
            arrays |= {f"{index}/{name}": array for name, array in _arrays(member, row["norm"], top).items()}
        return arrays

    public = {*Settings.model_fields, "modality", "cropped"}  # no paths
    facts = {key: row[key] for key in ("system", "norm", "threshold", "dev_eer", "eval_hter")}
    header = facts | {
        "stage": "pack",
        "top": top,
        "calibrated": experiment.evaluation(row["system"]).sources[row["norm"]] is calibration,
        "members": [
            {
                "recipe": one.recipe._asdict(),
                "config": one.config.model_dump(mode="json", include=public),
                "dimensions": one.front.dimensions,
            }
            for one in (member.system for member in members)
        ],
    }
    files.write(path, runner.read([calibration], gather), header)
    return facts


def _arrays(score: Score, norm: str, top: float) -> Arrays:
    """One system's trained arrays and dev's cohort, without the templates that could not be acquired."""
    blueprint = score.system
    arrays = {
        f"{name}/{key}": array
        for name, one in blueprint.trained.items()
        for key, array in one.stored().read().items()
        if key != "history"
    }
    if norm in USES_T_MODELS:
        parts = [stored.read("models", "lengths") for _, stored in score.models.files("dev", "t_models")]
        acquired = np.concatenate([part["lengths"] > 0 for part in parts])
        arrays["cohort/t_models"] = np.concatenate([part["models"] for part in parts])[acquired]
        if norm == "zt":
            arrays["cohort/t_spread"] = RawScores.of(score, "dev").normaliser(norm, top).cohort_spread[acquired]
    if norm in USES_Z_PROBES:
        system, probes = blueprint.loader(score.lineage(0))(), []
        for batch in score.batches:
            if batch[:2] == ("dev", "z_probes"):
                selection = Selection.of(blueprint.samples, batch.members)
                samples = selection.load(*system.fields)
                probes.append(
                    system.prepare(samples, selection.owner)[np.bincount(selection.owner, samples["lengths"]) > 0]
                )
        arrays["cohort/z_probes"] = np.concatenate(probes)
    return arrays
