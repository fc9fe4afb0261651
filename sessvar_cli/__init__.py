"""Session variability modelling for biometric verification."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sessvar_cli.deploy.verifier import Verifier
    from sessvar_cli.experiments.results import Results

__version__ = "0.3.0"


def load(path: str | os.PathLike[str]) -> "Verifier":
    """Open a model that `sessvar pack` wrote.

    Raises:
        UserError: The file is missing, damaged, or not a packed model.
    """
    from sessvar_cli.deploy.verifier import Verifier

    return Verifier(path)


def run(config: str | os.PathLike[str], overrides: Mapping[str, Any] = {}, jobs: int | None = None) -> "Results":
    """Run what is not up to date, as `sessvar run` does, and return the rows and the scores.

    Args:
        config: A YAML file, or the name of a bundled config.
        overrides: Values by dotted key, as in `{"data": "photos", "isv.n_x": 80}`.
        jobs: Cores to use; by default, all that the process was given.

    Raises:
        UserError: The config, the lists or the files have a fault, which the message names.
    """
    from sessvar_cli.experiments import results

    return results.run(config, overrides, jobs)
