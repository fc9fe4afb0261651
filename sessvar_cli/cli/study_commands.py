"""Commands that span several experiments, or present one."""

from functools import partial
from pathlib import Path

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import Request, grid_option, json_option, output_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.cli.score_options import ScoreFiles, with_score_files
from sessvar_cli.errors import UserError


@click.command(epilog=example("sessvar sweep muct --data ~/muct --grid isv.n_x=5,10,20,40,80,160,320"))
@with_request()
@grid_option(required=True)
@click.option("--keep", is_flag=True, help="Write the chosen settings into CONFIG.")
@json_option
def sweep(request: Request, grids: tuple[str, ...], keep: bool, as_json: bool) -> None:
    """Try every combination of some settings, and choose on dev."""
    from sessvar_cli.config import syntax
    from sessvar_cli.experiments import editing, sweep
    from sessvar_cli.reporting import studies

    config, grid = request.config, sweep.parse_grid(grids)
    path = editing.own_file(request.source or "") if keep else None
    cases = sweep.plan(config, grid)
    sweep.remember(config, request.overrides(), grid)
    with request.runner() as runner:
        rows = sweep.run(cases, runner)
    chosen = sweep.winners(rows)
    if as_json:
        printing.as_json(rows)
    else:
        printing.show(studies.swept(rows, grid, partial(printing.settings, request)))
        if chosen:
            click.echo(f"\n{editing.HEADING}\n{syntax.dump(syntax.nest(chosen))}", nl=False)
    if path:
        changes = ", ".join(f"{key}={syntax.show(value)}" for key, value in editing.keep(path, chosen).items())
        click.echo(f"Kept in {path}: {changes}" if changes else f"{path} needs no change.", err=True)
        if request.assignments:
            click.echo(
                f"Not kept, though the choice was made with it: --set {' --set '.join(request.assignments)}", err=True
            )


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
    from sessvar_cli.reporting import outputs, plots, studies

    config, grid = request.config, sweep.parse_grid(grids)
    if output and (not grid or output.suffix.lower() not in (".pdf", ".png", ".svg")):
        raise click.UsageError("--output takes a .pdf, .png or .svg file, and needs a --grid to draw.")
    output = output or config.work / "variation.png"
    if grid:
        outputs.check_picture(output, "variation")
    cases = sweep.plan(config, grid)
    if not (systems := {case.system for case in analysis.artifacts(cases)}):
        raise UserError("Only ISV and JFA have a session subspace to analyse. Add --system isv.")
    if grid:
        sweep.remember(config, request.overrides(), grid)
    with request.runner() as runner:
        rows = analysis.run([case for case in cases if case.system in systems], runner)
    if curves := list(studies.curves(rows, grid)):
        outputs.write(output, plots.rendered(plots.sweeps(curves), output.suffix.lower()[1:], "variation"))
        click.echo(f"Drew {output}", err=True)
    elif grid:
        click.echo("Drew nothing: no key of the grid has two values that change ISV or JFA.", err=True)
    if as_json:
        printing.as_json(rows)
    else:
        printing.show(studies.analysed(rows, grid, partial(printing.settings, request)))


@click.command(
    epilog=example(
        "sessvar report muct --data ~/muct -o report.html",
        "sessvar report --dev ours=dev-a.csv --dev theirs=dev-b.csv --fuse -o report.html",
    )
)
@with_request(required=False)
@with_score_files
@output_option("FILE", "The page. Its tables and plots also go to a folder beside it.")
@click.option("--faces", is_flag=True, help="Include faces, and those of the worst errors. Check that you may.")
def report(request: Request, files: ScoreFiles, output: Path, faces: bool) -> None:
    """Write the tables, curves, sweeps and config as one HTML page.

    With --dev in place of CONFIG, reports on score files from any tool.
    """
    from sessvar_cli.reporting import outputs, report

    files.check(request, unusable={"--faces": faces})
    outputs.check_report(output)
    if files.dev:
        folder = report.of_scores(files.findings(request), output, files.described(request))
    else:
        experiment = request.experiment()
        with request.runner() as runner:
            folder = report.of_experiment(experiment, runner, output, faces)
    click.echo(f"{output}\n{folder}")


@click.command(epilog=example("sessvar show study/config.yaml -o faces.png"))
@with_request(computes=False)
@output_option("FILE", "The picture, as PNG.  [default: WORK/faces.png]", required=False)
@click.option("--count", type=click.IntRange(1, 1200), default=36, show_default=True, help="How many samples.")
@click.option("--match", "pattern", default="", metavar="TEXT", help="Only samples whose path holds this text.")
def show(request: Request, output: Path | None, count: int, pattern: str) -> None:
    """Draw crops beside their normalised faces, to check the eyes."""
    from sessvar_cli.reporting import contact_sheet, outputs

    if output and output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise click.UsageError("--output takes a .png or .jpg file.")
    experiment = request.experiment()
    contact_sheet.require_faces(experiment.config)
    output = output or experiment.config.work / "faces.png"
    outputs.check_picture(output, contact_sheet.KIND)
    sheet = contact_sheet.draw(experiment.config, contact_sheet.spread(experiment, count, pattern))
    outputs.write(output, contact_sheet.encoded(sheet, output.suffix.lower()))
    click.echo(output)
