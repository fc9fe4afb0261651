"""One experiment for each point of a grid of settings, sharing all the work that they have in common."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from sessvar_cli.config import loading, syntax
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.evaluation.folds import averaged
from sessvar_cli.evaluation.selection import rank
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments import dataset
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.stages.evaluating import Evaluation
from sessvar_cli.stages.runner import Runner, check
from sessvar_cli.workspace import digests
from sessvar_cli.workspace.publish import write_text

log = logging.getLogger(__name__)

MAX_POINTS = 10_000
RECORDS = "sweeps"
MEASURING = "evaluation."  # these keys move only the further measures
Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Case:
    """One system at one point, or the reason why that is impossible."""

    system: str
    point: dict[str, Any]  # only the keys that the system depends on
    experiment: Experiment | None = None
    evaluation: Evaluation | None = None
    impossible: str = ""
    identity: str = ""  # equal for cases that would give the same result
    trials: str = ""  # equal for cases that are tested on the same trials
    test_keys: Sequence[str] = ()  # the keys that change the trials, as `protocol` does, and so are not to be chosen


def parse_grid(texts: Sequence[str]) -> Grid:
    grid: dict[str, Sequence[Any]] = {}
    for text in texts:
        key, _, values = text.partition("=")
        if not values.strip() or (key := key.strip().lower()) in grid:
            raise UserError(f"--grid {text}: give each key once, with its values, as in --grid isv.n_x=10,20,40.")
        grid[key] = syntax.parse(f"[{values}]", f"--grid {key}")
    if prod(map(len, grid.values())) > MAX_POINTS:
        raise UserError(f"The grid has more than {MAX_POINTS:,} points, the limit. Sweep fewer values at once.")
    return grid


def plan(base: Config, grid: Grid) -> list[Case]:
    """The distinct cases of the systems that the grid affects; without a grid, of all systems."""
    cases = _distinct(base, grid)
    if idle := [key for key in grid if not any(_depends_on(case, key, grid[key]) for case in cases)]:
        message = (
            f"--grid {', '.join(idle)} changes nothing: every value gives the same result for "
            f"{', '.join(dict.fromkeys(base.systems))}. Sweep a key that these use, or choose another --system."
        )
        if all(key in idle or len(values) == 1 for key, values in grid.items()):
            raise UserError(message)
        log.warning(message)
    for key in (key for key in grid if key.startswith(MEASURING)):
        log.warning(f"--grid {key} moves neither EER nor HTER, so it is not chosen. --json shows what it does move.")
    return cases


def run(cases: Sequence[Case], runner: Runner) -> list[Row]:
    evaluations = [case.evaluation for case in cases if case.evaluation]
    return runner.read(evaluations, lambda: rows(cases))


def rows(cases: Sequence[Case]) -> list[Row]:
    """One for each case, with its configured normalisation."""
    found = [_row(case) for case in cases]
    for best in ranked(found)[:1]:
        for row in best:
            row["selected"] = bool(_settings(row)) or not row["point"]
    return found


def ranked(results: Sequence[Row]) -> list[list[Row]]:
    """The rows of each system and setting, best on dev first.

    Where the grid changes the trials, a setting has a row for each set of them and is judged by their mean.
    One that is impossible on some cannot be compared with the others.
    """
    alike: dict[str, list[Row]] = {}
    for row in results:
        alike.setdefault(str((row["system"], _settings(row))), []).append(row)
    possible = [own for own in alike.values() if not any("impossible" in row for row in own)]
    return sorted(possible, key=lambda own: rank(averaged(own)))


def winners(results: Sequence[Row]) -> dict[str, Any]:
    """The setting that is best on dev, with each other system's best where that does not conflict."""
    best: dict[str, dict[str, Any]] = {}
    for row, *_ in ranked(results):
        best.setdefault(row["system"], _settings(row))
    chosen: dict[str, Any] = {}
    for settings in best.values():
        if all(chosen.get(key, value) == value for key, value in settings.items()):
            chosen |= settings
    return chosen


def remember(config: Config, overrides: Mapping[str, Any], grid: Grid) -> None:
    """Note the sweep in the work folder, for reports. The note holds no results, and so cannot go stale."""
    record = {"overrides": {k: v for k, v in overrides.items() if k not in ("data", "protocol", "work")}, "grid": grid}
    write_text(config.work / RECORDS / f"{digests.of_value(record)[:20]}.json", json.dumps(record))


def remembered(config: Config) -> Iterator[tuple[Grid, list[Case]]]:
    """The noted sweeps that are finished for this config and its data."""
    seen = []
    for path in sorted(config.work.glob(f"{RECORDS}/{'[0-9a-f]' * 20}.json"), key=lambda path: path.stat().st_mtime):
        try:
            record = json.loads(path.read_bytes())
            cases = _distinct(loading.override(config, record["overrides"]), record["grid"])
        except (UserError, OSError, ValueError, KeyError, TypeError):
            continue
        evaluations = [case.evaluation for case in cases if case.evaluation]
        names = [one.name for one in evaluations]
        if any(case.point for case in cases) and all(one.ready for one in evaluations) and names not in seen:
            seen.append(names)
            yield record["grid"], cases


def _distinct(base: Config, grid: Grid) -> list[Case]:
    cases = list(_cases(base, grid))
    if not any(case.evaluation for case in cases):
        raise UserError(cases[0].impossible)
    test_keys = [key for key in grid if _changes_trials(key, cases)]
    alike: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        alike.setdefault((case.system, case.identity or str(case.point)), []).append(case)
    distinct = []
    for first, *others in alike.values():
        point = {key: value for key, value in first.point.items() if all(one.point[key] == value for one in others)}
        distinct.append(replace(first, point=point, test_keys=test_keys))
    systems = list(dict.fromkeys(case.system for case in cases))
    distinct.sort(key=lambda case: systems.index(case.system))
    return [case for case in distinct if case.point] or distinct


def _depends_on(case: Case, key: str, values: Sequence[Any]) -> bool:
    """A key with one value is in every point, so there the experiment must say."""
    if key not in case.point or case.experiment is None:
        return False
    return len(values) > 1 or not case.experiment.idle_keys([key])


def _changes_trials(key: str, cases: Sequence[Case]) -> bool:
    """Whether two points that differ in this key alone are tested on different trials."""
    seen: dict[str, str] = {}
    tested = (case for case in cases if case.trials)
    return any(seen.setdefault(str(case.point | {key: None}), case.trials) != case.trials for case in tested)


def _cases(base: Config, grid: Grid) -> Iterator[Case]:
    datasets: dict[str, dataset.Dataset] = {}
    fingerprints: dict[str, str] = {}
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
            fingerprints[identity] = _fingerprint(datasets[identity])
        experiment = Experiment(config, datasets[identity], shared)
        trials = digests.of_value([fingerprints[identity], config.keys("degrade", "fold")])
        for system in dict.fromkeys(config.systems):
            case = Case(system, point, experiment, trials=trials)
            try:
                evaluation = experiment.evaluation(system)
                case = replace(case, identity=evaluation.name)
                check([evaluation])
                yield replace(case, evaluation=evaluation)
            except UserError as error:
                yield replace(case, impossible="\n".join(error.problems) if isinstance(error, Problems) else str(error))


def _fingerprint(data: dataset.Dataset) -> str:
    """Of the trials alone: protocols that differ only in their training sets or cohorts may be chosen between."""
    parts: list[Any] = []
    for protocol in data.protocols:
        for group in protocol.groups.values():
            parts.append(None if group.pairs is None else digests.of_array(group.pairs))
            for templates in (group.models, group.probes):
                parts.append([(one.subject, [data.contents.get(s.file) for s in one.samples]) for one in templates])
    return digests.of_value(parts)


def _row(case: Case) -> Row:
    if case.evaluation:
        row = case.evaluation.rows()[-1]
    else:
        blank = dict.fromkeys(("norm", "dev_eer", "eval_hter", "threshold"))
        row = {"system": case.system, **blank, "impossible": case.impossible}
    row |= {"selected": False, "point": {key: _typed(case, key) for key in case.point}}
    return row | ({"test_keys": case.test_keys} if case.test_keys else {})


def _settings(row: Row) -> dict[str, Any]:
    """The part of a row's point that may be chosen."""
    fixed = row.get("test_keys", ())
    return {key: value for key, value in row["point"].items() if key not in fixed and not key.startswith(MEASURING)}


def _typed(case: Case, key: str) -> Any:
    """The value as the config understands it: 40, not "40"."""
    typed = case.experiment.config.keys(key) if case.experiment else {}
    return typed.get(key, case.point[key])
