"""The `demo` command."""

import tempfile
from pathlib import Path

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import Request, jobs_option, json_option, output_option
from sessvar_cli.cli.root import example


@click.command(
    epilog=example("sessvar demo", "sessvar demo -o tour && sessvar status atnt --data tour/atnt --work tour/work")
)
@output_option("DIR", "Keep the faces and the work folder here.  [default: keep nothing]", required=False)
@jobs_option
@json_option
def demo(output: Path | None, jobs: int | None, as_json: bool) -> None:
    """Run the paper's four systems on the AT&T faces."""
    from sessvar_cli.protocols.demo_faces import unpack

    with tempfile.TemporaryDirectory(prefix="sessvar-demo-") as scratch:
        folder = output or Path(scratch)
        unpack(folder / "atnt")
        request = Request("atnt", data=folder / "atnt", work=folder / "work", jobs=jobs)
        experiment = request.experiment()
        with request.runner() as runner:
            printing.results(runner.read(experiment.evaluations, experiment.rows), request, as_json)
