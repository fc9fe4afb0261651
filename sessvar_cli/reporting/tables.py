"""Results as tables of text, which the terminal, the report, CSV and LaTeX all show."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sessvar_cli.config.schema import Config, flatten
from sessvar_cli.config.syntax import show

Row = Mapping[str, Any]
HEADLINE = ("features.block_size", "features.n_dct", "ubm.components", "isv.n_x", "jfa.n_x", "jfa.n_y", "seed")

LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # leading columns that hold names; the others hold figures
    notes: Sequence[str] = ()


def figure(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def interval(ends: Sequence[float] | None) -> str:
    return f"{ends[0]:.1f} to {ends[1]:.1f}" if ends else "-"


def error_rates(rows: Sequence[Row]) -> Table:
    """Dev's EER, and eval's HTER, FAR and FRR at dev's threshold."""
    groups = _groups(rows)
    header = ["system", "norm", "dev EER", "95% interval"]
    header += ["eval HTER", "95% interval", "FAR", "FRR"] if "eval" in groups else ["FAR", "FRR"]
    cells = []
    for row in rows:
        line = [row["system"], row["norm"], figure(row["dev_eer"]), interval(row["dev_eer_interval"])]
        if "eval" in groups:
            line += [figure(row["eval_hter"]), interval(row["eval_hter_interval"])]
        line += [figure(row[f"{groups[-1]}_{rate}"]) for rate in ("far", "frr")]
        cells.append([*line, f"{row['threshold']:.4g}", "*" if row["selected"] else ""])
    notes = ["Rates in percent; * has the lowest dev EER."]
    if any(row.get("cross_validated") for row in rows):
        notes.append("A fusion's dev EER is cross-validated by person.")
    notes += dict.fromkeys(_counts(row, group) for row in rows for group in groups)
    return Table("Error rates", [*header, "threshold", ""], cells, 2, [*notes, *settings_note(rows)])


def metrics(rows: Sequence[Row], far: float, prior: float) -> Table:
    """The figures that need no threshold from dev."""
    cells = []
    for row in rows:
        for group in _groups(rows):
            frr = row[f"{group}_frr_at_far"]
            costs = [figure(row[f"{group}_{name}"], 4) for name in ("min_dcf", "cllr", "min_cllr", "auc")]
            cells.append(
                [
                    row["system"],
                    row["norm"],
                    group,
                    "unresolved" if frr is None else figure(frr),
                    *costs,
                    figure(row[f"{group}_rank_1"]),
                ]
            )
    header = ["system", "norm", "group", f"FRR at FAR {100 * far:g}%", "minDCF", "Cllr", "min Cllr", "AUC", "rank-1"]
    notes = [
        f"minDCF is normalised, with prior {prior:g} and unit costs. Cllr takes the scores as log-likelihood ratios."
    ]
    if any("unresolved" in line for line in cells):
        notes.append(f"unresolved: that FAR takes at least {1 / far:,.0f} impostor trials.")
    return Table("Further measures", header, cells, 3, notes)


def conditions(column: str, rows: Sequence[Row]) -> Table:
    cells = [
        [
            row["system"],
            row["norm"],
            row["group"],
            row["value"] or "(none)",
            *(figure(row[rate]) for rate in ("hter", "far", "frr")),
            f"{row['genuine']:,}",
            f"{row['impostor']:,}",
        ]
        for row in rows
    ]
    header = ["system", "norm", "group", column, "HTER", "FAR", "FRR", "genuine", "impostor"]
    return Table(f"Error rates by {column}", header, cells, 4, ["At the threshold of all of dev."])


def comparisons(rows: Sequence[Row]) -> Table:
    cells = [
        [
            row["first"],
            row["second"],
            row["norm"],
            f"{row['difference']:+.2f}",
            interval(row["interval"]),
            figure(row["p"], 3),
        ]
        for row in rows
    ]
    measure = "dev EER" if rows[0]["measure"] == "dev_eer" else "eval HTER"
    header = ["first", "second", "norm", f"{measure}, first - second", "95% interval", "p"]
    return Table("Paired tests", header, cells, 3, ["Both systems are measured on the same resamples of people."])


def settings_note(rows: Iterable[Row]) -> list[str]:
    """The headline settings and every one that is not the default, so that a forgotten --set shows."""
    defaults, used = flatten(Config().model_dump(mode="json")), dict[str, dict[str, list[str]]]()
    for row in rows:
        for key, value in row.get("settings", {}).items():
            used.setdefault(key, {}).setdefault(show(value), []).append(row["system"])
    words = [
        f"{key}={value}" + (f" ({', '.join(dict.fromkeys(systems))})" if len(values) > 1 else "")
        for key, values in used.items()
        for value, systems in values.items()
        if key != "norm" and (key in HEADLINE or value != show(defaults.get(key.rpartition(" ")[2])))
    ]
    return [f"Settings: {', '.join(words)}"] if words else []


def as_text(table: Table) -> str:
    lines = [table.header, *table.rows] if table.header else table.rows
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = (
        "  ".join(
            cell.ljust(width) if i < table.labels else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        for line in lines
    )
    return "\n".join(
        [*(line.rstrip() for line in aligned), *([""] if table.notes else []), *map(_wrapped, table.notes)]
    )


def as_latex(table: Table) -> str:
    """A tabular that needs the booktabs package."""
    header, *rows = (
        " & ".join(cell.translate(LATEX) for cell in line) + r" \\" for line in [table.header, *table.rows]
    )
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            "",
        ]
    )


def _wrapped(note: str) -> str:
    """Broken only after commas, so that each setting stays whole."""
    return "\n  ".join(line.strip() for line in re.findall(r"(.{1,118}(?:, |$)|.+?(?:, |$))", note))


def _groups(rows: Sequence[Row]) -> list[str]:
    return ["dev"] if rows[0]["eval_hter"] is None else ["dev", "eval"]


def _counts(row: Row, group: str) -> str:
    counts = f"{group}: {row[f'{group}_genuine']:,} genuine and {row[f'{group}_impostor']:,} impostor trials"
    failed = row[f"{group}_not_acquired"]
    return counts + (f"; {failed:,} more failed to acquire and are in no rate." if failed else ".")
