"""One experiment for each point of a grid of settings, sharing all the work that they have in common."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from sessvar_cli.config import loading, syntax
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.evaluation.summary import Row, select
from sessvar_cli.experiments import dataset
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.reporting.tables import Table, figure, settings_note
from sessvar_cli.stages.evaluating import Evaluate
from sessvar_cli.stages.runner import Runner, check
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.publish import write_text

MAX_POINTS = 10_000
RECORDS = "sweeps"
Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Case:
    """One system at one point, or the reason why that is impossible."""

    system: str
    point: dict[str, Any]  # only the keys that the system depends on
    experiment: Experiment | None = None
    evaluation: Evaluate | None = None
    impossible: str = ""
    identity: str = ""  # equal for cases that would give the same result


def parse_grid(texts: Sequence[str]) -> Grid:
    grid = {}
    for text in texts:
        key, _, values = text.partition("=")
        if not values.strip() or (key := key.strip().lower()) in grid:
            raise UserError(f"--grid {text}: give each key once, with its values, as in --grid isv.n_x=10,20,40.")
        grid[key] = syntax.parse(f"[{values}]", f"--grid {key}")
    if prod(map(len, grid.values())) > MAX_POINTS:
        raise UserError(f"The grid has more than {MAX_POINTS:,} points, the limit. Sweep fewer values at once.")
    return grid


def plan(base: Config, grid: Grid) -> list[Case]:
    """The distinct cases of the systems that the grid affects; of all systems if it affects none."""
    cases = list(_cases(base, grid))
    if not any(case.evaluation for case in cases):
        raise UserError(cases[0].impossible)
    alike: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        alike.setdefault((case.system, case.identity or str(case.point)), []).append(case)
    distinct = [
        replace(
            first,
            point={key: value for key, value in first.point.items() if all(c.point[key] == value for c in others)},
        )
        for first, *others in alike.values()
    ]
    distinct.sort(key=lambda case: [one.system for one in cases].index(case.system))
    return [case for case in distinct if case.point] or distinct


def run(cases: Sequence[Case], runner: Runner) -> list[Row]:
    evaluations = [case.evaluation for case in cases if case.evaluation]
    return runner.read(evaluations, lambda: rows(cases))


def rows(cases: Sequence[Case]) -> list[Row]:
    """One for each case, with its configured normalisation."""
    found = iter(select([case.evaluation.rows()[-1] for case in cases if case.evaluation]))
    blank = dict.fromkeys(("norm", "dev_eer", "eval_hter", "threshold")) | {"selected": False}
    return [
        (next(found) if case.evaluation else {"system": case.system, **blank, "impossible": case.impossible})
        | {"point": {key: _typed(case, key) for key in case.point}}
        for case in cases
    ]


def winners(results: Sequence[Row]) -> dict[str, Any]:
    """The point with the lowest dev EER, with each other system's best point where that does not conflict."""
    chosen: dict[str, Any] = {}
    best: dict[str, Row] = {}
    for row in sorted((row for row in results if "impossible" not in row), key=lambda row: row["dev_eer"]):
        if best.setdefault(row["system"], row) is row and all(chosen.get(k, v) == v for k, v in row["point"].items()):
            chosen |= row["point"]
    return syntax.nest(chosen)


def table(results: Sequence[Row], grid: Grid, extra: Mapping[str, str] = {}) -> Table:
    """`extra` maps further headings to keys of the rows."""
    keys = [key for key in grid if key != "norm"]
    cells = [
        [
            row["system"],
            row["norm"] or row["point"].get("norm", "-"),
            *(syntax.show(row["point"].get(key, "-")) for key in keys),
            "impossible" if "impossible" in row else figure(row["dev_eer"]),
            figure(row["eval_hter"]),
            *(figure(row.get(key), 3) for key in extra.values()),
            "*" if row["selected"] else "",
        ]
        for row in results
    ]
    fixed = [row | {"settings": {k: v for k, v in row.get("settings", {}).items() if k not in grid}} for row in results]
    notes = [
        "Rates in percent; * has the lowest dev EER.",
        *dict.fromkeys(f"impossible: {line}" for row in results for line in row.get("impossible", "").splitlines()),
    ]
    header = ["system", "norm", *keys, "dev EER", "eval HTER", *extra, ""]
    return Table(f"Sweep of {', '.join(grid)}", header, cells, 2, [*notes, *settings_note(fixed)])


def remember(config: Config, overrides: Mapping[str, Any], grid: Grid) -> None:
    """Note the sweep in the work folder, for reports. The note holds no results, and so cannot go stale."""
    record = {"overrides": {k: v for k, v in overrides.items() if k not in ("data", "protocol", "work")}, "grid": grid}
    write_text(config.work / RECORDS / f"{digests.of_value(record)[:20]}.json", json.dumps(record))


def remembered(config: Config) -> Iterator[tuple[Grid, list[Case]]]:
    """The noted sweeps that are finished for this config and its data."""
    seen = []
    for path in sorted(config.work.glob(f"{RECORDS}/*.json"), key=lambda path: path.stat().st_mtime):
        try:
            record = json.loads(path.read_bytes())
            cases = plan(loading.override(config, record["overrides"]), record["grid"])
        except (UserError, ValueError, KeyError):
            continue
        evaluations = [case.evaluation for case in cases if case.evaluation]
        varied = any(case.point for case in cases)
        if (
            varied
            and all(one.ready for one in evaluations)
            and (names := [one.name for one in evaluations]) not in seen
        ):
            seen.append(names)
            yield record["grid"], cases


def _cases(base: Config, grid: Grid) -> Iterator[Case]:
    datasets: dict[str, dataset.Dataset] = {}
    shared: dict[str, Any] = {}
    for values in product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        try:
            config = loading.override(base, point)
        except UserError as error:
            yield from (Case(system, point, impossible=str(error)) for system in base.systems)
            continue
        if (identity := dataset.identity(config)) not in datasets:
            datasets[identity] = dataset.checked(config)
        experiment = Experiment(config, datasets[identity], shared)
        for system in dict.fromkeys(config.systems):
            evaluation = None
            try:
                check([evaluation := experiment.evaluation(system)])
                yield Case(system, point, experiment, evaluation, identity=evaluation.name)
            except UserError as error:
                reason = "\n".join(error.problems) if isinstance(error, Problems) else str(error)
                yield Case(system, point, experiment, None, reason, evaluation.name if evaluation else "")


def _typed(case: Case, key: str) -> Any:
    """The value as the config understands it: 40, not "40"."""
    typed = case.experiment.config.keys(key) if case.experiment else {}
    return typed.get(key, case.point[key])
