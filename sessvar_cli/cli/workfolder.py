"""Commands that look into a work folder."""

from pathlib import Path

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import Request, json_option, with_request
from sessvar_cli.cli.pipeline import STAGE_NAME
from sessvar_cli.cli.root import example
from sessvar_cli.errors import UserError


@click.command(epilog=example("sessvar results --work work"))
@with_request(computes=False, required=False)
@json_option
def results(request: Request, as_json: bool) -> None:
    """List a work folder's finished experiments, and how they differ.

    The folder is --work, or else that of CONFIG, or else ./work.
    """
    from sessvar_cli.studies import history

    work = request.config().work if request.source else request.work or Path("work")
    rows = [row for row in history.finished(work) if not request.systems or row["system"] in request.systems]
    if as_json:
        printing.as_json(rows)
    elif rows:
        printing.show(history.table(rows))
    else:
        click.echo(
            f"{work} holds no finished experiment. Check --work, or start one with 'sessvar run'.", err=True
        )


@click.command(epilog=example('h5dump -H "$(sessvar path train-isv muct --data ~/muct)/model.h5"'))
@click.argument("stage", type=STAGE_NAME, metavar="STAGE")
@with_request(computes=False)
def path(request: Request, stage: str) -> None:
    """Print a stage's artifact folders, one on each line.

    Per-sample stages have one for training and one for test samples; later stages, one for each system.
    """
    if not (artifacts := request.experiment().stage(stage)):
        raise UserError(f"This config has no {stage} stage. 'sessvar status' lists those that it has.")
    for artifact in artifacts:
        click.echo(artifact.folder)


@click.command(epilog=example("sessvar inspect work/train-ubm/*"))
@click.argument(
    "paths", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True, metavar="PATH..."
)
def inspect(paths: tuple[Path, ...]) -> None:
    """Describe an artifact, or one of its files."""
    from sessvar_cli.config.syntax import dump
    from sessvar_cli.workspace.inspection import describe

    click.echo("\n".join(dump({"path": str(one)} | describe(one)) for one in paths), nl=False)
