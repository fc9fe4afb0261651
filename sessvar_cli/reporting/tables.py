"""Results as tables, which the terminal, the report, CSV and LaTeX all show."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from sessvar_cli.config.loading import departures
from sessvar_cli.config.schema import Config, flatten
from sessvar_cli.config.syntax import show
from sessvar_cli.evaluation.conditions import SIDES
from sessvar_cli.evaluation.metrics import FURTHER, METRICS, OPEN_SET, Metric, Options
from sessvar_cli.evaluation.summary import HEADLINES
from sessvar_cli.reporting.rendering import Columns, Row, Table

HEADLINE = ("features.block_size", "features.n_dct", "ubm.components", "isv.n_x", "jfa.n_x", "jfa.n_y", "seed")
HEADINGS = {"dev_eer": "dev EER", "eval_hter": "eval HTER"}
STAR: Columns = {"": lambda row: "*" if row["selected"] else ""}
FAILURES = "FTA: the trials that failed to acquire. FRR with FTA counts them as rejected; other error rates omit them."
NOTABLE_FLOOR = 0.01  # of p: a lower one changes no verdict

TESTS = {
    "people": "Both systems are measured on the same resamples of people.",
    "folds": "A paired t-test over the folds.",
    "trials": "These scores name no people, so trials are taken as independent. If they are not, p is too small.",
}


def figure(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def text(*keys: str) -> Columns:
    return {key: itemgetter(key) for key in keys}


def number(key: str, digits: int = 2) -> Callable[[Row], str]:
    return lambda row: figure(row.get(key), digits)


def interval(key: str) -> Callable[[Row], str]:
    return lambda row: "{:.1f} to {:.1f}".format(*row[key]) if row[key] else "-"


def count(key: str) -> Callable[[Row], str]:
    return lambda row: f"{row[key]:,}"


def failures(rows: Sequence[Row], groups: Sequence[str] = ("dev", "eval")) -> Columns:
    """For each group in which any trial failed to acquire: that rate, and the FRR that includes it.

    The group "" stands for rows whose keys have no prefix.
    """
    columns = {}
    for group in groups:
        prefix = f"{group}_" if group else ""
        if any(row.get(f"{prefix}fta") for row in rows):
            columns[f"{group} FTA"] = number(f"{prefix}fta")
            columns[f"{group} FRR with FTA"] = number(f"{prefix}frr_with_fta")
    return columns


def failure_note(rows: Sequence[Row]) -> list[str]:
    return [FAILURES] if failures(rows, ("dev", "eval", "")) else []


def headlines(rows: Sequence[Row]) -> Columns:
    """Dev's EER and eval's HTER, and beside them what a reader must not miss."""
    columns: Columns = {}
    for key, heading in HEADINGS.items():
        columns |= {heading: number(key)} | _standard_error(rows, key)
    return columns | _accuracy(rows) | failures(rows)


def results(rows: Sequence[Row], settings: Sequence[str]) -> list[Table]:
    """What every command that ends with an experiment's results shows. `settings` are its last notes."""
    return [error_rates(rows, settings), *([each_fold(rows)] if "folds" in rows[0] else [])]


def error_rates(rows: Sequence[Row], settings: Sequence[str]) -> Table:
    """Dev's EER, and eval's HTER, FAR and FRR at dev's threshold."""
    groups = _groups(rows)
    figures: Columns = {}
    for indent, key in enumerate(HEADLINES[group] for group in groups):
        spread = _standard_error(rows, key) or {"95% interval" + " " * indent: interval(f"{key}_interval")}
        figures |= {HEADINGS[key]: number(key)} | spread
    figures |= {"FAR": number(f"{groups[-1]}_far"), "FRR": number(f"{groups[-1]}_frr")}
    figures |= _accuracy(rows) | failures(rows)
    notes = ["Rates in percent; * is selected on dev."]
    if any(row["selected"] and row["dev_eer"] > min(other["dev_eer"] for other in rows) for row in rows):
        notes.append("Its EER is not the lowest: the choice allows for few errors, and for failures to acquire.")
    if "folds" in rows[0]:
        notes.append(f"Means of {len(rows[0]['folds'])} folds, each with its standard error (s.e.). Counts are totals.")
    else:
        figures["threshold"] = _threshold
    if any(row.get("cross_validated") for row in rows):
        notes.append("A fusion's dev figures are cross-validated.")
    notes += [note for group in groups for note in _counts(rows, group)]
    notes += [*failure_note(rows), *settings]
    return Table.of("Error rates", rows, text("system", "norm"), figures | STAR, notes)


def each_fold(rows: Sequence[Row]) -> Table:
    """Of each system's last row, which has the configured normalisation, and of the selected row."""
    last = {row["system"]: row for row in rows}
    shown = [row for row in rows if row["selected"] or row is last[row["system"]]]
    lines = [{"system": row["system"], "norm": row["norm"]} | fold for row in shown for fold in row["folds"]]
    figures = headlines(lines) | {"threshold": _threshold}
    return Table.of("Each fold", lines, text("system", "norm", "fold"), figures, [])


def normalisation(rows: Sequence[Row]) -> Table:
    """The paper's Tables 2 and 3."""
    figures = {heading: number(key) for key, heading in HEADINGS.items()} | failures(rows, _groups(rows)[-1:])
    norms = list(dict.fromkeys(row["norm"] for row in rows))
    found = {(row["system"], row["norm"]): row for row in rows}
    header = ["system", *(f"{heading}, {norm}" for norm in norms for heading in figures)]
    cells = [
        [system, *(cell(found.get((system, norm), {})) for norm in norms for cell in figures.values())]
        for system in dict.fromkeys(row["system"] for row in rows)
    ]
    return Table("Systems with and without score normalisation", header, cells)


def measures(rows: Sequence[Row], options: Options) -> Iterator[Table]:
    """The declared metrics, each in its table, and the detection costs."""
    lines = [_of_group(row, group) for row in rows for group in _groups(rows)]
    names = text("system", "norm", "group")
    failed = failures(lines, [""])
    for title in dict.fromkeys(metric.table for metric in METRICS.values()):
        own = {name: metric for name, metric in METRICS.items() if metric.table == title}
        if shown := [line for line in lines if any(line[name] is not None for name in own)]:
            figures: Columns = {
                metric.heading.format(far=100 * options.far, fpir=100 * options.fpir): partial(_metric, name, metric)
                for name, metric in own.items()
            }
            figures |= {"strangers' probes": count("strangers")} if title == OPEN_SET else {}
            yield Table.of(title, shown, names, figures | failed, list(_explained(title, shown, options)))

    costs = [line | cost for line in lines for cost in line["costs"]]
    application: Columns = {key.replace("_", " "): partial(_setting, key) for key in options.costs[0]._fields}
    figures = application | {"minDCF": number("min_dcf", 4), "actual DCF": number("actual_dcf", 4)} | failed
    notes = ["Costs are normalised. Actual DCF decides by Bayes' rule, and so needs likelihood ratios."]
    yield Table.of("Detection costs", costs, names, figures, notes)


def conditions(rows: Sequence[Row]) -> Table:
    column, side = rows[0]["column"], rows[0]["side"]
    same = side == "same"
    names = text("system", "norm", "group") | {f" {column}": lambda row: row["value"] or "(none)"}
    figures = {
        "HTER": number("hter"),
        "FAR": number("far"),
        "95% interval": interval("far_interval"),
        "FRR": number("frr"),
        "95% interval ": interval("frr_interval"),
        **({"FAR, worst / best": number("far_ratio"), "FRR, worst / best": number("frr_ratio")} if same else {}),
        **failures(rows, [""]),
        "genuine": count("genuine"),
        "impostor": count("impostor"),
    }
    notes = [f"By {SIDES[side]} {column}, at the threshold of all of dev."]
    if same:
        notes.append(f"Impostor trials across groups are in no row; --by pair:{column} has them.")
        notes.append("There is no ratio where the best group has no errors.")
    return Table.of(f"Error rates by {column}", rows, names, figures, notes + failure_note(rows))


def comparisons(rows: Sequence[Row]) -> Table:
    failed = any(any(row["fta"]) for row in rows)
    measure = HEADINGS[rows[0]["measure"]] + (" with FTA" if failed else "")
    figures: Columns = {
        f"{measure}, first - second": lambda row: f"{row['difference']:+.2f}",
        "95% interval": interval("interval"),
        "p": number("p", 3),
    }
    notes = [TESTS[rows[0]["over"]]]
    if floors := [row["p"] for row in rows if row.get("p_at_floor") and row["p"] >= NOTABLE_FLOOR]:
        notes.append(
            f"p = {max(floors):.3f} is the least that so few people allow with this many resamples: "
            "every resample favours the same system."
        )
    if failed:
        figures["FTA"] = lambda row: " and ".join(map(figure, row["fta"]))
        figures["FRR with FTA"] = lambda row: " and ".join(map(figure, row["frr_with_fta"]))
        notes.append("The difference counts each trial that failed to acquire (FTA) as an error.")
    return Table.of("Paired tests", rows, text("first", "second", "norm"), figures, notes)


def worst_errors(rows: Sequence[Row]) -> Table:
    names = text("system", "norm", "group", "error")
    names |= {key.replace("_", " "): itemgetter(key) for key in ("model_person", "model", "probe_person", "probe")}
    notes = ["Those furthest from the threshold. Look among them for wrong labels and annotations."]
    return Table.of("Worst errors", rows, names, {"score": lambda row: f"{row['score']:.4g}"}, notes)


def recipe_note(recipe: str | None, config: Config, rows: Sequence[Row]) -> list[str]:
    """What differs from the recipe, so that a forgotten --set shows, and what became of the sizes that are `auto`."""
    swept = {key for row in rows for key in row.get("point", ())}
    changes = {key: value for key, value in departures(recipe, config).items() if key not in swept}
    note = f"Settings: {f'the recipe {recipe}' if recipe else 'the defaults'}"
    if changes:
        note += f", with {_assignments(changes)}"
    automatic = {key for key, value in config.keys("isv", "jfa").items() if value == "auto"}
    sizes = {key: value for row in rows for key, value in row["settings"].items() if key in automatic}
    return [f"{note}.", *([f"Automatic sizes: {_assignments(sizes)}."] if sizes else [])]


def _assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={show(value)}" for key, value in values.items())


def settings_note(rows: Iterable[Row]) -> list[str]:
    """For a page that must stand alone: the headline settings, and every one that is not the default."""
    defaults = flatten(Config().model_dump(mode="json"))
    users: dict[str, dict[str, list[str]]] = {}
    for row in rows:
        for key, value in row.get("settings", {}).items():
            users.setdefault(key, {}).setdefault(show(value), []).append(row["system"])
    words = [
        f"{key}={value}" + (f" ({', '.join(dict.fromkeys(systems))})" if len(values) > 1 else "")
        for key, values in users.items()
        for value, systems in values.items()
        if key != "norm" and (key in HEADLINE or value != show(defaults.get(key.rpartition(" ")[2])))
    ]
    return [f"Settings: {', '.join(words)}"] if words else []


def _explained(title: str, lines: Sequence[Row], options: Options) -> Iterator[str]:
    if title == FURTHER:
        prior, miss, false_alarm = options.costs[0]
        yield f"minDCF is normalised, with prior {prior:g}, miss cost {miss:g} and false alarm cost {false_alarm:g}."
        if any(line["cllr"] is None for line in lines):
            yield "Cllr needs likelihood ratios: set calibrate=true."
        if any(line["frr_at_far"] is None for line in lines):
            yield f"unresolved: that FAR takes at least {1 / options.far:,.0f} impostor trials."
        if any(line["strangers"] for line in lines):
            yield "rank-1 leaves out the probes of people who are not enrolled. The open-set figures count them."
    if title == OPEN_SET:
        yield "DIR: enrolled people's probes that are at rank 1 and accepted, at dev's threshold."
        yield "FPIR: the probes of strangers, who are not enrolled, that any model accepts."
        if any(line["dir_at_fpir"] is None for line in lines):
            yield f"unresolved: that FPIR takes at least {1 / options.fpir:,.0f} such probes."
    yield from failure_note(lines)


def _groups(rows: Sequence[Row]) -> list[str]:
    return ["dev"] if rows[0]["eval_hter"] is None else ["dev", "eval"]


def _of_group(row: Row, group: str) -> dict[str, Any]:
    """One group's figures, under keys without its name."""
    own = {key.removeprefix(f"{group}_"): value for key, value in row.items() if key.startswith(f"{group}_")}
    return own | {"system": row["system"], "norm": row["norm"], "group": group}


def _standard_error(rows: Sequence[Row], key: str) -> Columns:
    error = f"{key}_standard_error"
    place = [*HEADINGS, "accuracy"].index(key)
    return {"s.e." + " " * place: number(error)} if any(error in row for row in rows) else {}


def _accuracy(rows: Sequence[Row]) -> Columns:
    """Only for lists with about as many pairs of each class: elsewhere, rejecting everybody is accurate."""
    for row in (row for row in rows if row.get("accuracy") is not None):
        genuine, impostor = (row[f"{_groups([row])[-1]}_{kind}"] for kind in ("genuine", "impostor"))
        if abs(genuine - impostor) <= 0.2 * (genuine + impostor):
            return {"accuracy": number("accuracy")} | _standard_error(rows, "accuracy")
    return {}


def _metric(name: str, metric: Metric, row: Row) -> str:
    return metric.missing if row[name] is None else figure(row[name], 2 if metric.percent else 4)


def _setting(key: str, row: Row) -> str:
    return show(row[key])


def _threshold(row: Row) -> str:
    return f"{row['threshold']:.4g}"


def _counts(rows: Sequence[Row], group: str) -> Iterator[str]:
    """One line, or one for each set of systems that failed on as many trials."""
    systems: dict[str, list[str]] = {}
    for row in rows:
        counts = f"{row[f'{group}_genuine']:,} genuine and {row[f'{group}_impostor']:,} impostor trials"
        if failed := row[f"{group}_not_acquired"]:
            counts += f"; {failed:,} more failed to acquire"
        systems.setdefault(counts, []).append(row["system"])
    for counts, names in systems.items():
        whose = f" ({', '.join(dict.fromkeys(names))})" if len(systems) > 1 else ""
        yield f"{group}{whose}: {counts}."
