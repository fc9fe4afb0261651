"""The `submit` command."""

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import Request, grid_option, with_request
from sessvar_cli.cli.root import example


@click.command(epilog=example("sessvar submit study.yaml --set slurm.partition=cpu --grid isv.n_x=40,80,160"))
@with_request(computes=False)
@grid_option(required=False)
@click.option("--dry-run", is_flag=True, help="Write the batch scripts, and submit nothing.")
def submit(request: Request, grids: tuple[str, ...], dry_run: bool) -> None:
    """Submit what is not up to date to Slurm."""
    from sessvar_cli.cluster import slurm
    from sessvar_cli.experiments import runs, sweep

    config = request.config
    if grid := sweep.parse_grid(grids):
        goals = []
        for case in sweep.plan(config, grid):
            if case.experiment and case.evaluation:
                alone = case.experiment.config.model_copy(update={"systems": (case.system,)})
                goals.append(slurm.Goal(alone, [case.evaluation]))
            else:
                click.echo(f"Left out as impossible: {case.impossible}", err=True)
        sweep.remember(config, request.overrides(), grid)
    else:
        experiment = request.experiment()
        goals = [slurm.Goal(config, experiment.evaluations)]
        if not dry_run:
            runs.remember(experiment, request.source, request.assignments)
    folder = slurm.prepare(config.work, goals)
    if folder is None:
        click.echo("Everything is up to date, or in the queue already.", err=True)
    elif dry_run:
        click.echo(folder)
        click.echo(f"Wrote the batch scripts. To submit them: {slurm.command(folder)}", err=True)
    else:
        rows = [(job.id, str(folder / f"{job.name}.sbatch")) for job in slurm.submit(folder)]
        printing.table(("job", "script"), rows)
