"""Commands that look into a work folder."""

from pathlib import Path
from typing import Any

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import Request, json_option, request_options, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.cli.stage_commands import STAGE_NAME
from sessvar_cli.errors import UserError


@click.command(epilog=example("sessvar status muct --data ~/muct --set isv.n_x=80"))
@with_request(computes=False)
def status(request: Request) -> None:
    """Say which stages are done, partial or to do, and why."""
    from sessvar_cli.cluster import slurm
    from sessvar_cli.experiments import runs
    from sessvar_cli.stages.status import describe

    experiment = request.experiment()
    jobs = slurm.notes(experiment.config.work)
    kept = {artifact.name for artifact in experiment.artifacts()}  # as another variant's, which nothing replaces
    own = runs.own_artifacts(experiment, request.source, request.assignments) - kept
    rows = []
    for artifact in experiment.artifacts():
        state = describe(artifact, own)
        if artifact.name in jobs and not artifact.current:
            state += f"; {jobs[artifact.name]}"
        rows.append((artifact.stage, artifact.title, state))
    printing.table(None, rows)


@click.command(epilog=example("sessvar results --work work"))
@with_request(computes=False, required=False)
@json_option
def results(request: Request, as_json: bool) -> None:
    """List the finished experiments, and how they differ.

    The folder is --work, or else that of CONFIG, or else ./work.
    """
    from sessvar_cli.experiments import history, runs
    from sessvar_cli.reporting import studies

    work = _work_folder(request)
    rows = [row for row in history.finished(work) if not request.systems or row["system"] in request.systems]
    if as_json:
        printing.as_json(rows)
    elif rows:
        names = runs.data_names(work)
        labels = {fingerprint: f"{name} ({fingerprint})" for fingerprint, name in names.items()}
        printing.show(studies.finished([row | {"data": labels.get(row["data"], row["data"])} for row in rows]))
    else:
        click.echo(f"{work} holds no finished experiment. Check --work, or start one with 'sessvar run'.", err=True)


@click.command(epilog=example('h5dump -H "$(sessvar path train-isv muct --data ~/muct)/model.h5"'))
@click.argument("stage", type=STAGE_NAME, metavar="STAGE")
@with_request(computes=False)
def path(request: Request, stage: str) -> None:
    """Print a stage's artifact folders, one on each line.

    Per-sample stages have one for training and one for test samples; later stages, one for each system.
    Where there are several, their names go to stderr.
    """
    if not (artifacts := request.experiment().stage(stage)):
        raise UserError(f"This config has no {stage} stage. 'sessvar status' lists those that it has.")
    for artifact in artifacts:
        if len(artifacts) > 1:
            click.echo(f"{artifact}:", err=True)
        click.echo(artifact.folder)
    if not all(artifact.current for artifact in artifacts):
        click.echo(f"Not all of {stage} is done yet. 'sessvar status' says more.", err=True)


@click.command(epilog=example("sessvar inspect work/train-ubm/*"))
@click.argument("paths", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True, metavar="PATH...")
def inspect(paths: tuple[Path, ...]) -> None:
    """Describe an artifact, or one of its files."""
    from sessvar_cli.config.syntax import dump
    from sessvar_cli.workspace.inspection import describe

    click.echo("\n".join(dump({"path": str(one)} | describe(one)) for one in paths), nl=False)


@click.command(epilog=example("sessvar gc --work work", "sessvar gc a.yaml b.yaml --unused --drop-features"))
@click.argument("sources", nargs=-1, metavar="[CONFIG]...")
@request_options
@click.option("--unused", is_flag=True, help="Also remove the artifacts that none of the CONFIGs needs.")
@click.option("--drop-features", is_flag=True, help="Also remove the features. All that follows stays valid.")
@click.option("--dry-run", is_flag=True, help="Only list.")
@click.option("--yes", is_flag=True, help="Do not ask before removing artifacts.")
def gc(sources: tuple[str, ...], unused: bool, drop_features: bool, dry_run: bool, yes: bool, **options: Any) -> None:
    """Show disk use by stage, and remove what is not needed.

    By default only abandoned temporary files go. Running and queued jobs keep what they use.
    """
    from sessvar_cli.experiments import cleaning
    from sessvar_cli.workspace.inspection import size_text

    if unused and not sources:
        raise click.UsageError("--unused needs the CONFIGs whose artifacts are to stay.")
    requests = [Request(source, **options) for source in sources]
    work, *others = {request.config.work for request in requests} or {_work_folder(Request(None, **options))}
    if others:
        raise UserError("The CONFIGs have different work folders. Choose one with --work.")
    if not work.is_dir():
        raise UserError(f"{work} does not exist. Check --work.")
    keep = {one.name for request in requests for one in request.experiment().artifacts()} if unused else None
    rows = [(use.stage, str(use.artifacts), size_text(use.size)) for use in cleaning.usage(work)]
    printing.table(("stage", "artifacts", "size"), rows, labels=1)
    listed = cleaning.plan(work, keep, drop_features)
    click.echo("\nTo remove:" if listed else "\nNothing to remove.")
    if listed:
        printing.table(None, [(str(one.place), size_text(cleaning.size(one.files)), one.reason) for one in listed])
    if dry_run or not listed:
        return
    if (unused or drop_features) and not yes:
        click.confirm("Remove these? (--yes skips this question)", abort=True, err=True)
    removals = [one for one in cleaning.plan(work, keep, drop_features) if one in listed]  # a job may have started
    for removal in removals:
        cleaning.remove(removal)
    click.echo(f"Removed {sum(len(one.files) for one in removals):,} files.")


def _work_folder(request: Request) -> Path:
    if request.source:
        return request.config.work
    if request.assignments or request.data or request.protocol:
        raise click.UsageError("--set, --data and --protocol change a CONFIG. Name one, or give only --work.")
    return request.work or Path("work")
