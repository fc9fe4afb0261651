"""Tables and curves that span several experiments: sweeps, analyses, and a work folder's history."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from sessvar_cli.config.syntax import show
from sessvar_cli.evaluation.summary import Row
from sessvar_cli.experiments import history, sweep
from sessvar_cli.experiments.sweep import Grid
from sessvar_cli.reporting import rendering, tables
from sessvar_cli.reporting.rendering import Columns, Table

RATIOS = {"within ratio": "within_ratio", "between ratio": "between_ratio"}
Note = Callable[[Sequence[Row]], list[str]]  # words the settings of some rows


class Curve(NamedTuple):
    """Figures of one system along one swept key."""

    title: str
    key: str
    values: Sequence[str]
    series: Mapping[str, Sequence[float]]


def swept(rows: Sequence[Row], grid: Grid, settings: Note = tables.settings_note, extra: Columns = {}) -> Table:  # noqa: B006
    names = tables.text("system") | {"norm": lambda row: row["norm"] or row["point"].get("norm", "-")}
    figures: Columns = {key: partial(_value, "point", key) for key in grid if key != "norm"}
    figures |= tables.headlines(rows)
    figures["dev EER"] = lambda row: "impossible" if "impossible" in row else tables.figure(row["dev_eer"])
    notes = ["Rates in percent; * is selected on dev."]
    if keys := ", ".join(rows[0].get("test_keys", ())):
        notes.append(f"{keys} changes the trials, so it is not chosen: settings are judged by their mean over it.")
    notes += dict.fromkeys(f"impossible: {line}" for row in rows for line in row.get("impossible", "").splitlines())
    fixed = [row | {"settings": _without(row.get("settings", {}), grid)} for row in rows]
    notes += tables.failure_note(rows) + settings(fixed)
    return Table.of(f"Sweep of {', '.join(grid)}", rows, names, figures | extra | tables.STAR, notes)


def analysed(rows: Sequence[Row], grid: Grid, settings: Note = tables.settings_note) -> Table:
    table = swept(rows, grid, settings, {heading: tables.number(key, 3) for heading, key in RATIOS.items()})
    title = f"Variation over {', '.join(grid)}" if grid else "Variation"
    note = "Ratios: the share of within- and of between-class variation that the client offset keeps (eq. 43, 44)."
    return table._replace(title=title, notes=[note, *table.notes])


def curves(rows: Sequence[Row], grid: Grid) -> Iterator[Curve]:
    """For each system and each key that it depends on, the rows along that key through its best point on dev."""
    possible = [row for row in rows if "impossible" not in row]
    names = ["dev_eer", "eval_hter", *RATIOS.values()]
    if tables.failures(rows):
        names.append("dev_fta" if possible[0]["eval_hter"] is None else "eval_fta")
    for system in dict.fromkeys(row["system"] for row in possible):
        own = [row for row in possible if row["system"] == system]
        best = sweep.ranked(own)[0][0]["point"]
        for key in (key for key in grid if key in best):
            others = _without(best, [key])
            line = [row for row in own if key in row["point"] and _without(row["point"], [key]) == others]
            if len(line) > 1:
                title = system + "".join(f", {name}={show(value)}" for name, value in others.items())
                series = {name: [row[name] for row in line] for name in names if line[0].get(name) is not None}
                yield Curve(title, key, [show(row["point"][key]) for row in line], series)


def finished(rows: Sequence[Row]) -> Table:
    """With a column for each setting in which they differ."""
    lines = [row | {"described": history.described(row)} for row in rows]
    values: dict[str, set[str]] = {}
    for line in lines:
        for key, value in line["described"].items():
            values.setdefault(key, set()).add(show(value))
    varied: Columns = {key: partial(_value, "described", key) for key, own in values.items() if len(own) > 1}
    notes = ["data: the folders, and a fingerprint of their samples and lists."] if "data" in varied else []
    notes += tables.failure_note(rows)
    figures = varied | tables.headlines(rows)
    return Table.of("Finished experiments", lines, tables.text("system", "norm"), figures, notes)


def _value(field: str, key: str, row: rendering.Row) -> str:
    return show(row[field].get(key, "-"))


def _without(settings: Row, keys: Grid | Sequence[str]) -> Row:
    """A fusion gives a key on which its members differ as `member: key`."""
    return {key: value for key, value in settings.items() if key.rpartition(" ")[2] not in keys}
