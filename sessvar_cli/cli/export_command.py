"""The `export` command."""

from pathlib import Path

import click

from sessvar_cli.cli.options import Request, output_option, with_request
from sessvar_cli.cli.root import example


@click.command(epilog=example("sessvar export muct --data ~/muct --format bob --format ubm -o exported"))
@with_request()
@click.option(
    "--format",
    "forms",
    type=click.Choice(["bob", "4col", "5col", "kaldi", "ubm", "embeddings", "ark"], case_sensitive=False),
    multiple=True,
    default=["bob"],
    show_default=True,
    help="Scores as bob, 4col, 5col or kaldi; the UBM as Bob's HDF5; embeddings as .npz, or as Kaldi's ark.",
)
@output_option("DIR", "The folder to write to.")
def export(request: Request, forms: tuple[str, ...], output: Path) -> None:
    """Write scores, embeddings or the UBM for other tools."""
    from sessvar_cli.reporting.exporting import Export

    files = Export(request.experiment(), forms, output)
    with request.runner() as runner:
        click.echo("\n".join(map(str, files.write(runner))))
