"""Writing a trained system, with its cohort and threshold, to one file."""

from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Arrays, nested
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.scoring.normalisation import USES_T_MODELS, USES_Z_PROBES
from sessvar_cli.stages.matching import Score, prepare
from sessvar_cli.stages.normalising import RawScores, Znorm
from sessvar_cli.stages.runner import Runner
from sessvar_cli.systems import bundle
from sessvar_cli.workspace import files
from sessvar_cli.workspace.publish import refuse_to_overwrite


def pack(experiment: Experiment, runner: Runner, path: Path) -> Row:
    """Pack the row of the results table that is selected on dev, and return that row."""
    if experiment.folds:
        raise UserError(f"Each of the {len(experiment.folds)} folds has its own model. Choose one with --set fold=N.")
    refuse_to_overwrite(path, _is_packed)
    row = next(row for row in runner.read(experiment.evaluations, experiment.rows) if row["selected"])
    calibration = experiment.calibration(row["system"], row["norm"])
    members = [
        (one.score, one.config.norm) if isinstance(one, Znorm) else (one, "none")
        for one in calibration.members.values()
    ]
    for score, _ in members:
        if reason := score.blueprint.system.why_not_packed():
            raise UserError(f"Dev selects '{row['system']}'. {reason} Or choose another with --system.")
    top = experiment.config.cohort.top

    def gather() -> Arrays:
        arrays = nested("calibration", calibration.stored().read("weights", "offset"))
        for number, (score, norm) in enumerate(members):
            arrays |= nested(str(number), _trained(score) | nested("cohort", _cohort(score, norm, top)))
        return arrays

    header = {key: row[key] for key in ("system", "norm", "threshold", "dev_eer", "eval_hter")} | {
        "stage": bundle.PACK,
        "top": top,
        "calibrated": experiment.single_evaluation(row["system"]).sources[row["norm"]] is calibration,
        "members": [bundle.describe(score.blueprint.system, norm) for score, norm in members],
    }
    files.write(path, runner.read([calibration], gather), header)
    return row


def _is_packed(path: Path) -> bool:
    try:
        return files.read(path, ())[0].get("stage") == bundle.PACK
    except UserError:
        return False


def _trained(score: Score) -> Arrays:
    return {
        f"{name}/{key}": array
        for name, artifact in score.blueprint.trained.items()
        for key, array in artifact.stored().read().items()
        if key != "history"
    }


def _cohort(score: Score, norm: str, top: float) -> Arrays:
    """Dev's, without the templates that could not be acquired."""
    cohort = {}
    if norm in USES_T_MODELS:
        parts = [stored.read("models", "lengths") for _, stored in score.models.files("dev", "t_models")]
        acquired = np.concatenate([part["lengths"] > 0 for part in parts])
        cohort["t_models"] = np.concatenate([part["models"] for part in parts])[acquired]
        if norm == "zt":
            cohort["t_spread"] = RawScores.of(score, "dev").normaliser(norm, top).cohort_spread[acquired]
    if norm in USES_Z_PROBES:
        system = score.loader()()
        prepared = [prepare(system, score.templates(batch)) for batch in score.batches_of("dev", "z_probes").values()]
        cohort["z_probes"] = np.concatenate([probes[lengths > 0] for probes, lengths in prepared])
    return cohort
