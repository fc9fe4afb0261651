"""The `evaluate` command, for an experiment or for score files from any tool."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.options import FILE, Request, json_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.cli.stage_commands import force_option
from sessvar_cli.stages.catalogue import STAGES


@click.command(
    help=f"{STAGES['evaluate'].summary}\n\nWith --dev in place of CONFIG, evaluates score files from any tool.",
    epilog=example(
        "sessvar evaluate muct --data ~/muct --metrics --by camera --compare isv gmm",
        "sessvar evaluate --dev scores-dev.csv --eval scores-eval.csv",
    ),
)
@with_request(required=False)
@force_option
@click.option("--metrics", is_flag=True, help="Add FRR at evaluation.far, minDCF, Cllr, AUC and rank-1.")
@click.option("--by", "columns", multiple=True, metavar="COLUMN", help="Add rates for each value of a probe column.")
@click.option("--compare", "pairs", nargs=2, multiple=True, metavar="SYSTEM SYSTEM", help="Add a paired test.")
@click.option("--dev", type=FILE, help="A dev score file, in a format of Bob or Kaldi.")
@click.option("--eval", "test", type=FILE, help="An eval score file.")
@click.option("--trials", "keys", type=FILE, multiple=True, help="The labels of Kaldi's three-column scores.")
@json_option
def evaluate(
    request: Request,
    force: bool,
    metrics: bool,
    columns: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    dev: Path | None,
    test: Path | None,
    keys: tuple[Path, ...],
    as_json: bool,
) -> None:
    from sessvar_cli.reporting import tables

    if bool(dev) == bool(request.source) or (test and not dev):
        raise click.UsageError("Give either CONFIG, or --dev FILE with an optional --eval FILE.")
    if dev and (columns or pairs):
        raise click.UsageError("--by and --compare need a CONFIG, not score files.")
    options = replace(request, source=request.source or "paper").config().evaluation
    conditions: dict[str, list[dict[str, Any]]] = {}
    comparisons = []
    if dev:
        rows = [_of_files({"dev": dev} | ({"eval": test} if test else {}), keys, options.model_dump())]
    else:
        from sessvar_cli.experiments import breakdown

        experiment = request.experiment()
        compared = [[experiment.evaluation(name.lower()) for name in pair] for pair in pairs]
        with request.runner() as runner:
            runner.stage(
                list(dict.fromkeys([*experiment.evaluations, *(one for pair in compared for one in pair)])), force=force
            )
            with runner.advising("evaluate"):
                rows = experiment.rows()
                conditions = {column: breakdown.by_condition(experiment, column.lower()) for column in columns}
                comparisons = [breakdown.compare(*pair) for pair in compared]
    if as_json:
        for row in rows:
            own = [
                line
                for lines in conditions.values()
                for line in lines
                if (line["system"], line["norm"]) == (row["system"], row["norm"])
            ]
            tests = [line for line in comparisons if (line["first"], line["norm"]) == (row["system"], row["norm"])]
            row |= ({"conditions": own} if own else {}) | ({"comparisons": tests} if tests else {})
        printing.as_json(rows)
        return
    printing.show(
        tables.error_rates(rows),
        *([tables.metrics(rows, options.far, options.prior)] if metrics else []),
        *(tables.conditions(column, lines) for column, lines in conditions.items()),
        *([tables.comparisons(comparisons)] if comparisons else []),
    )


def _of_files(paths: dict[str, Path], keys: tuple[Path, ...], options: dict[str, Any]) -> dict[str, Any]:
    from sessvar_cli.evaluation import summary
    from sessvar_cli.formats import scorefiles

    row, _ = summary.summarise(
        lambda group: scorefiles.read(paths[group], keys), list(paths), summary.Options(**options)
    )
    return {"system": paths["dev"].name, "norm": "none", **row, "selected": True}
