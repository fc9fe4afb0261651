"""Handing results to other tools."""

from pathlib import Path

from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.formats import bob, scorefiles
from sessvar_cli.models.gmm import GMM
from sessvar_cli.stages.normalising import loader
from sessvar_cli.stages.runner import Runner
from sessvar_cli.systems.factory import from_arrays


def scores(experiment: Experiment, runner: Runner, form: str, folder: Path) -> list[Path]:
    """A folder SYSTEM-NORM for each row of the results table."""

    def write() -> list[Path]:
        return [
            path
            for evaluation in experiment.evaluations
            for norm, source in evaluation.sources.items()
            for name, group in evaluation.groups.items()
            for path in scorefiles.write(
                form, folder / f"{evaluation.label}-{norm}", name, group, loader(source, name)()
            )
        ]

    return runner.read(experiment.evaluations, write)


def ubms(experiment: Experiment, runner: Runner, folder: Path) -> list[Path]:
    """ubm.hdf5; where systems have UBMs of their own, one file for each key."""
    artifacts = experiment.stage("train-ubm")
    paths = [folder / ("ubm.hdf5" if len(artifacts) == 1 else f"ubm-{one.folder.name}.hdf5") for one in artifacts]
    folder.mkdir(parents=True, exist_ok=True)
    for path, arrays in zip(
        paths, runner.read(artifacts, lambda: [one.stored().read() for one in artifacts]), strict=True
    ):
        bob.write_ubm(path, from_arrays(GMM, arrays), experiment.config.ubm.variance_floor)
    return paths
