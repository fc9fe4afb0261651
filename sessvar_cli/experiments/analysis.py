"""What the session subspace removes, for one config or over a grid: section 6 and Figure 6."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sessvar_cli.config.loading import resolve_system
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments import sweep
from sessvar_cli.experiments.sweep import Case, Grid
from sessvar_cli.reporting.tables import Table
from sessvar_cli.stages.runner import Runner
from sessvar_cli.stages.scatter import SYSTEMS, Analyze

if TYPE_CHECKING:
    from sessvar_cli.reporting.plots import Curve

COLUMNS = {"within ratio": "within_ratio", "between ratio": "between_ratio"}


def artifacts(cases: Sequence[Case]) -> dict[Case, Analyze]:
    """Of the cases that are ISV or JFA."""
    return {
        case: case.experiment.analysis(case.system)
        for case in cases
        if case.experiment and case.evaluation and resolve_system(case.experiment.config, case.system)[0] in SYSTEMS
    }


def run(cases: Sequence[Case], runner: Runner) -> list[Row]:
    """The cases' rows, with the ratios of those that have them."""
    analyses, rows = artifacts(cases), sweep.run(cases, runner)
    ratios = runner.read(list(analyses.values()), lambda: {case: one.ratios() for case, one in analyses.items()})
    return [row | ratios.get(case, {}) for case, row in zip(cases, rows, strict=True)]


def table(rows: Sequence[Row], grid: Grid) -> Table:
    swept = sweep.table(rows, grid, COLUMNS)
    note = "Ratios: the share of within- and of between-class variation that the client offset keeps (eq. 43, 44)."
    return swept._replace(
        title=f"Variation over {', '.join(grid)}" if grid else "Variation", notes=[note, *swept.notes]
    )


def curves(rows: Sequence[Row], grid: Grid) -> Iterator["Curve"]:
    """For each system and each key that it depends on, the rows along that key through its best point on dev."""
    from sessvar_cli.reporting.plots import Curve

    possible = [row for row in rows if "impossible" not in row]
    for system in dict.fromkeys(row["system"] for row in possible):
        own = [row for row in possible if row["system"] == system]
        best = min(own, key=lambda row: row["dev_eer"])["point"]
        for key in (key for key in grid if key in best):
            line = [row for row in own if row["point"] | {key: None} == best | {key: None}]
            if len(line) > 1:
                others = "".join(f", {name}={value}" for name, value in best.items() if name != key)
                series = {
                    name: [row[name] for row in line]
                    for name in ("dev_eer", "eval_hter", *COLUMNS.values())
                    if line[0].get(name) is not None
                }
                yield Curve(f"{system}{others}", key, [str(row["point"][key]) for row in line], series)
