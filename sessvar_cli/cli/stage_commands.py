"""The stage commands and `run`."""

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import Request, json_option, parse_shard, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.stages.catalogue import STAGES, Stage, position

STAGE_NAME = click.Choice(list(STAGES), case_sensitive=False)
force_option = click.option("--force", is_flag=True, help="Redo this stage even if it is up to date.")


def stage_command(stage: Stage) -> click.Command:
    def command(request: Request, force: bool, shard: tuple[int, int] = (0, 1)) -> None:
        from sessvar_cli.workspace.building import Shard

        if not (artifacts := request.experiment().stage(stage.name)):
            click.echo(f"This config has nothing for {stage.name} to do.", err=True)
            return
        with request.runner() as runner:
            runner.stage(artifacts, Shard(*shard), force)

    function = force_option(command)
    if stage.sharded:
        help = "Make only every Nth shard, starting at I (from 0)."
        function = click.option("--shard", metavar="I/N", callback=parse_shard, help=help)(function)
    epilog = example(f"sessvar {stage.name} muct --data ~/muct {stage.example}".strip())
    return click.command(stage.name, help=stage.summary, epilog=epilog)(with_request()(function))


STAGE_COMMANDS = [stage_command(stage) for stage in STAGES.values() if stage.name != "evaluate"]


@click.command(epilog=example("sessvar run paper --data ~/muct --protocol ~/muct/protocol --set isv.n_x=80"))
@with_request()
@click.option("--until", type=STAGE_NAME, metavar="STAGE", help="Stop after this stage.")
@click.option("--force", is_flag=True, help="Redo the stage named by --until; without it, every stage.")
@json_option
def run(request: Request, until: str | None, force: bool, as_json: bool) -> None:
    """Run what is not up to date, and print the results."""
    from sessvar_cli.experiments import runs

    experiment = request.experiment()
    last = until or "evaluate"
    named = experiment.stage(last)
    for key in experiment.idle_keys(request.overrides()) if last == "evaluate" else ():
        click.echo(f"--set {key} changes nothing: no system in use depends on it.", err=True)
    earlier = [one for one in experiment.artifacts() if position(one.stage) < position(last)]
    with request.runner() as runner:
        redo = [*named, *([] if until else earlier)] if force else []
        runner.run([*(one for one in earlier if not (one.dropped or one.optional)), *named], redo)
        rows = runner.read(experiment.evaluations, experiment.rows) if last == "evaluate" else []
    runs.remember(experiment, request.source, request.assignments)
    if rows or as_json:
        printing.results(rows, request, as_json)
