"""Commands that span several experiments, or present one."""

from pathlib import Path

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import Request, grid_option, json_option, output_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.errors import UserError


@click.command(epilog=example("sessvar sweep muct --data ~/muct --grid isv.n_x=5,10,20,40,80,160,320"))
@with_request()
@grid_option(required=True)
@json_option
def sweep(request: Request, grids: tuple[str, ...], as_json: bool) -> None:
    """Try every combination of some settings, and choose on dev."""
    from sessvar_cli.config.syntax import dump
    from sessvar_cli.experiments import sweep

    config, grid = request.config(), sweep.parse_grid(grids)
    cases = sweep.plan(config, grid)
    sweep.remember(config, request.overrides(), grid)
    with request.runner() as runner:
        rows = sweep.run(cases, runner)
    if as_json:
        printing.as_json(rows)
    else:
        printing.show(sweep.table(rows, grid))
        click.echo(f"\n# Chosen on dev\n{dump(sweep.winners(rows))}", nl=False)


@click.command(epilog=example("sessvar analyze muct --data ~/muct --grid isv.n_x=10,40,160 -o figure6.pdf"))
@with_request()
@grid_option(required=False)
@output_option("FILE", "The figure of a grid, as PDF, PNG or SVG.  [default: WORK/variation.png]", required=False)
@json_option
def analyze(request: Request, grids: tuple[str, ...], output: Path | None, as_json: bool) -> None:
    """Measure the variation that ISV and JFA keep.

    These are the ratios of eq. 43 and 44; over a grid, the paper's Figure 6.
    """
    from sessvar_cli.experiments import analysis, sweep
    from sessvar_cli.reporting import plots

    config, grid = request.config(), sweep.parse_grid(grids)
    if output and (not grid or output.suffix.lower() not in (".pdf", ".png", ".svg")):
        raise click.UsageError("--output takes a .pdf, .png or .svg file, and needs a --grid to draw.")
    cases = sweep.plan(config, grid)
    if not (systems := {case.system for case in analysis.artifacts(cases)}):
        raise UserError("Only ISV and JFA have a session subspace to analyse. Add --system isv.")
    if grid:
        sweep.remember(config, request.overrides(), grid)
    with request.runner() as runner:
        rows = analysis.run([case for case in cases if case.system in systems], runner)
    if curves := list(analysis.curves(rows, grid)):
        (output := output or config.work / "variation.png").parent.mkdir(parents=True, exist_ok=True)
        plots.sweeps(curves).savefig(output)
        click.echo(f"Drew {output}", err=True)
    if as_json:
        printing.as_json(rows)
    else:
        printing.show(analysis.table(rows, grid))


@click.command(epilog=example("sessvar report muct --data ~/muct -o report.html"))
@with_request()
@output_option("FILE", "The page. Its tables and plots also go to a folder beside it.")
@click.option("--faces", is_flag=True, help="Include a contact sheet. Check that you may publish these faces.")
def report(request: Request, output: Path, faces: bool) -> None:
    """Write the tables, curves, sweeps and config as one HTML page."""
    from sessvar_cli.reporting import report

    experiment = request.experiment()
    with request.runner() as runner:
        folder = report.write(experiment, runner, output, faces)
    click.echo(f"{output}\n{folder}")


@click.command(epilog=example("sessvar show study/config.yaml -o faces.png"))
@with_request(computes=False)
@output_option("FILE", "The picture, as PNG.  [default: WORK/faces.png]", required=False)
@click.option("--count", type=click.IntRange(1, 1200), default=36, show_default=True, help="How many samples.")
@click.option("--match", "pattern", default="", metavar="TEXT", help="Only samples whose path holds this text.")
def show(request: Request, output: Path | None, count: int, pattern: str) -> None:
    """Draw crops beside their normalised faces, to check the eyes."""
    from sessvar_cli.reporting import contact_sheet

    if output and output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise click.UsageError("--output takes a .png or .jpg file.")
    experiment = request.experiment()
    (output := output or experiment.config.work / "faces.png").parent.mkdir(parents=True, exist_ok=True)
    contact_sheet.draw(experiment, count, pattern).save(output)
    click.echo(output)
