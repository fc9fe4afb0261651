"""The `evaluate` command, for an experiment or for score files from any tool."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import Request, json_option, output_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.cli.score_options import ScoreFiles, with_score_files
from sessvar_cli.cli.stage_commands import force_option
from sessvar_cli.errors import UserError, suggest
from sessvar_cli.stages.catalogue import STAGES

if TYPE_CHECKING:
    from sessvar_cli.experiments.breakdown import Evaluated, Findings


@click.command(
    help=f"{STAGES['evaluate'].summary}\n\nWith --dev in place of CONFIG, evaluates score files from any tool.",
    epilog=example(
        "sessvar evaluate muct --data ~/muct --metrics --by camera --compare isv gmm",
        "sessvar evaluate --dev scores-dev.csv --eval scores-eval.csv",
        "sessvar evaluate --dev a=ours.txt --dev b=theirs.txt --fuse --compare fusion a",
    ),
)
@with_request(required=False)
@with_score_files
@force_option
@click.option("--metrics", is_flag=True, help="Add FRR at evaluation.far, costs, Cllr, AUC and identification rates.")
@click.option(
    "--by",
    "columns",
    multiple=True,
    metavar="[SIDE:]COLUMN",
    help="Add rates for each value of a column. SIDE is probe, model, same or pair.",
)
@click.option("--compare", "pairs", nargs=2, multiple=True, metavar="SYSTEM SYSTEM", help="Add a paired test.")
@output_option("DIR", "With --dev: also write the scores there, as calibrated or fused.", required=False)
@json_option
def evaluate(
    request: Request,
    files: ScoreFiles,
    force: bool,
    metrics: bool,
    columns: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    output: Path | None,
    as_json: bool,
) -> None:
    from sessvar_cli.experiments import runs
    from sessvar_cli.experiments.breakdown import Findings
    from sessvar_cli.workspace.artifact import with_ancestors

    files.check(request, unusable={"--force": force})
    if files.dev:
        findings = files.findings(request, output)
        named = [[_system(findings, name) for name in pair] for pair in pairs]
        _print(findings, request, named, columns, metrics, as_json)
        return
    if output:
        raise click.UsageError("--output needs --dev. 'sessvar export' writes the scores of a CONFIG.")
    experiment = request.experiment()
    compared = [[experiment.evaluation(name.lower()) for name in pair] for pair in pairs]
    wanted = with_ancestors([*experiment.evaluations, *(one for pair in compared for one in pair)])
    with request.runner() as runner:
        runner.stage([one for one in wanted if one.stage == "evaluate"], force=force)
        with runner.advising("evaluate"):
            _print(Findings.of(experiment), request, compared, columns, metrics, as_json)
    runs.remember(experiment, request.source, request.assignments)


def _system(findings: "Findings", name: str) -> "Evaluated":
    systems = {system.label: system for system in findings.systems}
    if name not in systems:
        raise UserError(f"--compare: there is no system '{name}'. {suggest(name, systems)}")
    return systems[name]


def _print(
    findings: "Findings",
    request: Request,
    pairs: Sequence[Sequence["Evaluated"]],
    columns: Sequence[str],
    metrics: bool,
    as_json: bool,
) -> None:
    from sessvar_cli.experiments import breakdown
    from sessvar_cli.reporting import tables

    rows = findings.rows()
    conditions = [findings.by_condition(column) for column in dict.fromkeys(columns)]
    comparisons = [breakdown.compare(*pair) for pair in pairs]
    if as_json:
        _attach(rows, "conditions", [line for lines in conditions for line in lines], ["system"])
        _attach(rows, "comparisons", comparisons, ["first", "second"])
        printing.as_json(rows)
    else:
        printing.show(
            *tables.results(rows, printing.settings(request, rows)),
            *(tables.measures(rows, findings.options) if metrics else []),
            *map(tables.conditions, conditions),
            *([tables.comparisons(comparisons)] if comparisons else []),
        )


def _attach(rows: Sequence[dict[str, Any]], field: str, lines: Sequence[dict[str, Any]], owners: Sequence[str]) -> None:
    """Put each line in the last row of the first system that it names, or in the last row of all."""
    last = {row["system"]: row for row in rows}
    for line in lines:
        row = next((last[line[key]] for key in owners if line[key] in last), rows[-1])
        row.setdefault(field, []).append(line)
