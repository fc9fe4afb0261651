"""Writing a trained system to one file, with all that its decisions need."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sessvar_cli import registry
from sessvar_cli.arrays import Arrays, nested
from sessvar_cli.config.schema import Config
from sessvar_cli.deploy.acquiring import fingerprints
from sessvar_cli.deploy.screening import Screen
from sessvar_cli.deploy.support import Support
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation import summary
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.protocols.protocol import Protocol, Sample
from sessvar_cli.scoring.calibration import Calibration
from sessvar_cli.scoring.normalisation import USES_T_MODELS, USES_Z_PROBES
from sessvar_cli.stages.normalising import RawScores, Znorm, loader
from sessvar_cli.stages.reading import Sources
from sessvar_cli.stages.runner import Runner
from sessvar_cli.stages.scoring import Score, prepare
from sessvar_cli.stages.shards import SHARD_SAMPLES
from sessvar_cli.systems import bundle
from sessvar_cli.systems.packed import Packed
from sessvar_cli.workspace import files
from sessvar_cli.workspace.publish import refuse_to_overwrite

log = logging.getLogger(__name__)
SCREENED = 600  # samples of train and dev, at most, from which the screen is learnt
CHANCE = 40  # percent: from this error rate up, a system is taken for no better than chance


@dataclass(frozen=True, eq=False)
class Model:
    """A packed model before it is written."""

    header: files.Header
    arrays: Arrays  # the members and their calibration
    support: Support
    screen: Screen

    def write(self, path: Path, far: float, group: str, trials: Trials) -> Row:
        """Return the rates to expect, in percent, from a group's trials."""
        threshold = self.support.threshold(far)
        arrays = self.arrays | nested("support", self.support.to_arrays()) | nested("screen", self.screen.to_arrays())
        header = self.header | {"stage": bundle.PACK, "far": far, "threshold": threshold}
        if path.exists():
            log.info("This replaces the earlier model %s.", path)
        files.write(path, arrays, header)
        if (error := 100 * trials.scores.eer) >= CHANCE:
            log.warning("This system is no better than chance: its EER on %s is %.0f%%. Do not use it.", group, error)
        if shortfall := self.support.shortfall(far):
            log.warning("%s", shortfall)
        rates = {f"{group}_{key}": value for key, value in summary.at_threshold(trials, threshold).items()}
        return (
            header
            | rates
            | {"group": group, "far": self.support.shown(far), "llr_bounds": self.support.llr_bounds.tolist()}
        )


def pack(experiment: Experiment, runner: Runner, path: Path, far: float) -> Row:
    """Pack the row of the results table that is selected on dev."""
    if experiment.folds:
        raise UserError(f"Each of the {len(experiment.folds)} folds has its own model. Choose one with --set fold=N.")
    refuse_to_overwrite(path, is_packed)
    for system in map(experiment.system, experiment.config.in_use()):
        if isinstance(system, Packed) and path.exists() and path.samefile(system.options.root):
            raise UserError(f"This experiment reads {path}, which would be lost. Give -o another name.")
    row = next(row for row in runner.read(experiment.evaluations, experiment.rows) if row["selected"])
    evaluation = experiment.single_evaluation(row["system"])
    calibration = experiment.calibration(row["system"], row["norm"])
    calibrated = evaluation.sources[row["norm"]] is calibration
    members = [
        (one.score, one.config.norm) if isinstance(one, Znorm) else (one, "none")
        for one in calibration.members.values()
    ]
    for score, _ in members:
        if reason := score.blueprint.system.why_not_packed():
            raise UserError(f"Dev selects '{row['system']}'. {reason} Or choose another with --system.")
    top = experiment.config.cohort.top
    group = experiment.data.protocol.reported
    entries = _describe(members)
    header = {key: row[key] for key in ("system", "norm", "dev_eer", "eval_hter")} | {
        "top": top,
        "calibrated": calibrated,
        "members": entries,
    }

    def gather() -> tuple[Arrays, Support, Trials]:
        fitted = calibration.stored().read("weights", "offset")
        arrays = nested("calibration", fitted)
        for number, (score, norm) in enumerate(members):
            trained = _trained(score, entries[number]["borrows"])
            arrays |= nested(str(number), trained | nested("cohort", _cohort(score, norm, top)))
        dev = evaluation.trials(row["norm"], "dev")
        unseen = replace(dev, score=loader(calibration, "dev_cross_validated")()) if calibration.fuses else dev
        support = Support.fit(dev, unseen, None if calibrated else Calibration(**fitted))
        return arrays, support, unseen if group == "dev" else evaluation.trials(row["norm"], group)

    arrays, support, trials = runner.read([calibration, evaluation], gather)
    if any(norm != "none" for _, norm in members):
        arrays |= nested("known", _known(experiment))
    screen = _screen(experiment, members[0][0], runner)
    return Model(header, arrays, support, screen).write(path, far, group, trials)


def is_packed(path: Path) -> bool:
    try:
        return files.read_header(path).get("stage") == bundle.PACK
    except UserError:
        return False


def _cohort_people(protocol: Protocol) -> dict[str, int]:
    """A number for each, since the file holds no names."""
    dev = protocol.groups["dev"]
    names = sorted({template.subject for template in (*dev.t_models, *dev.z_probes)})
    return {name: number for number, name in enumerate(names)}


def _known(experiment: Experiment) -> Arrays:
    protocol = experiment.data.protocol
    numbers = _cohort_people(protocol)
    samples = (*protocol.train[""], *protocol.test_samples())
    people = {sample: numbers[sample.subject] for sample in samples if sample.subject in numbers}
    return fingerprints(people, experiment.data.contents)


def _describe(members: Sequence[tuple[Score, str]]) -> list[dict[str, Any]]:
    """Their entries in the header. What several have in common is stored, and computed, only for the first."""
    encoders: dict[tuple[str, ...], int] = {}
    lenders: dict[str, tuple[int, str]] = {}
    entries = []
    for number, (score, norm) in enumerate(members):
        blueprint = score.blueprint
        encoder = encoders.setdefault(tuple(artifact.name for artifact in blueprint.encoded), number)
        borrows = {name: lenders[one.name] for name, one in blueprint.trained.items() if one.name in lenders}
        lenders = {one.name: (number, name) for name, one in blueprint.trained.items()} | lenders
        scorer = [other.name for other, _ in members].index(score.name)
        shared = {"encoder": encoder, "scorer": scorer, "borrows": borrows}
        entries.append(bundle.describe(blueprint.system, norm) | shared)
    return entries


def _trained(score: Score, borrowed: Collection[str]) -> Arrays:
    return {
        f"{name}/{key}": array
        for name, artifact in score.blueprint.trained.items()
        if name not in borrowed
        for key, array in artifact.stored().read().items()
        if key != "history"
    }


def _cohort(score: Score, norm: str, top: float) -> Arrays:
    """Dev's, without the templates that could not be acquired."""
    dev = score.protocol.groups["dev"]
    numbers = _cohort_people(score.protocol)
    cohort = {}
    if norm in USES_T_MODELS:
        parts = [stored.read("models", "lengths") for _, stored in score.models.files("dev", "t_models")]
        acquired = np.concatenate([part["lengths"] > 0 for part in parts])
        cohort["t_models"] = np.concatenate([part["models"] for part in parts])[acquired]
        cohort["t_people"] = np.array([numbers[one.subject] for one in dev.t_models])[acquired]
        if norm == "zt":
            cohort["t_spread"] = RawScores.of(score, "dev").normaliser(norm, top).cohort_spread[acquired]
    if norm in USES_Z_PROBES:
        system = score.loader()()
        prepared = [prepare(system, score.templates(batch)) for batch in score.batches_of("dev", "z_probes").values()]
        acquired = np.concatenate([lengths > 0 for _, lengths in prepared])
        cohort["z_probes"] = np.concatenate([probes for probes, _ in prepared])[acquired]
        cohort["z_people"] = np.array([numbers[one.subject] for one in dev.z_probes])[acquired]
    return cohort


def _screen(experiment: Experiment, score: Score, runner: Runner) -> Screen:
    """From as many of dev's samples as of train's, so that a large train does not drown dev."""
    config = score.blueprint.system.config
    dev = score.protocol.groups["dev"]
    tested = sorted({sample for template in (*dev.models, *dev.probes) for sample in template.samples})
    samples = [*_some(score.protocol.train[""]), *_some(tested)]
    batches = []
    for start in range(0, len(samples), SHARD_SAMPLES):
        batch = samples[start : start + SHARD_SAMPLES]
        digests = [experiment.data.contents[sample.file][0] for sample in batch]
        batches.append(Sources(batch, digests, config.modality, config.degrade, lenient=True))
    results = (one for batch in runner.executor.map(partial(_measure, config), batches) for one in batch)
    known = {sample: measured for sample, measured in zip(samples, results, strict=True) if measured is not None}
    traits = registry.modality(config.modality).traits
    return Screen.fit(traits, list(known.values()), [sample.subject for sample in known])


def _some(samples: Sequence[Sample]) -> list[Sample]:
    chosen = np.random.default_rng(0).permutation(len(samples))[: SCREENED // 2]
    return [samples[index] for index in sorted(chosen)]


def _measure(config: Config, sources: Sources) -> list[Arrays | None]:
    def measure(decoded: Any, sample: Sample) -> Arrays | None:
        return registry.modality(config.modality).measure(decoded, sample.marks, config)

    return sources.convert(measure, lambda: None)
