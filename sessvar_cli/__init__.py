"""Session variability modelling for biometric verification."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sessvar_cli.deploy.verifier import File, Verifier

__version__ = "0.1.0"


def load(path: "File") -> "Verifier":
    """Open a model that `sessvar pack` wrote."""
    from sessvar_cli.deploy.verifier import Verifier

    return Verifier(path)
