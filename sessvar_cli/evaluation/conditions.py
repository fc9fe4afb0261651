"""Error rates at one shared threshold, for each group of people or each condition of samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError, suggest
from sessvar_cli.evaluation import bootstrap
from sessvar_cli.evaluation.summary import Row, at_threshold
from sessvar_cli.evaluation.trials import Decisions, Trials

SIDES = {
    "same": "both people's",
    "probe": "the probe's",
    "model": "the model's",
    "pair": "the model's and the probe's",
}


class Split(NamedTuple):
    """How trials are divided: by the value that a column has on a side."""

    column: str
    side: str

    @classmethod
    def parse(cls, text: str, trials: Trials) -> "Split":
        """From [SIDE:]COLUMN. With no side: `same` for an attribute of people, or else the side that has it."""
        side, colon, column = text.strip().lower().partition(":")
        if not colon or side not in SIDES:
            side, column = "", text.strip().lower()
        if column not in (known := columns(trials)):
            cure = suggest(text if colon and not side else column, known) if known else "Add it to them."
            raise UserError(f"The models and probes have no column '{column}'. {cure}")
        of_people = _of_people(trials, column)
        stated = sum(map(bool, [*trials.models.column(column), *trials.probes.column(column)]))
        if not side and 0 < len(of_people) < stated:  # somebody has it twice, and nobody has two values
            side = "same"
        side = side or ("probe" if column in trials.probes.columns else "model")
        for role, listing in (("model", trials.models), ("probe", trials.probes)):
            if side in (role, "pair", "same") and column not in listing.columns and not of_people:
                raise UserError(f"The {role}s have no column '{column}'. Add it, or choose another side.")
        return cls(column, side)


def columns(trials: Trials) -> dict[str, int]:
    """The columns of the models and probes, each with its number of values."""
    names = sorted({*trials.models.columns, *trials.probes.columns})
    sides = trials.models.columns, trials.probes.columns
    return {name: len({value.casefold() for side in sides for value in side.get(name, ())}) for name in names}


def by_value(decisions: Decisions, split: Split, resamples: int) -> list[Row]:
    """One row for each value, with 95% intervals from resampling its people."""
    rows = []
    for value, kept in _divided(decisions.trials, split):
        trials = decisions.trials.subset(kept)
        row = {"value": value, **at_threshold(trials, decisions.threshold)}
        row["hter"] = None if None in (row["far"], row["frr"]) else (row["far"] + row["frr"]) / 2
        row["people"] = None if trials.anonymous else trials.people
        spreads = bootstrap.rates(trials, np.array([decisions.threshold]), resamples, np.random.default_rng(0))
        for rate, spread in zip(("far", "frr"), spreads, strict=True):
            varies = row[rate] and not trials.anonymous
            row[f"{rate}_interval"] = bootstrap.interval(100 * spread[0], trials.people) if varies else None
        rows.append(row)
    ratios = {f"{rate}_ratio": _worst_to_best([row[rate] for row in rows if row["value"]]) for rate in ("far", "frr")}
    return [split._asdict() | row | ratios for row in rows]


def _worst_to_best(rates: Sequence[float | None]) -> float | None:
    """None with fewer than two rates, or when the best has no error."""
    known = [rate for rate in rates if rate is not None]
    return max(known) / min(known) if len(known) > 1 and min(known) else None


def _values(trials: Trials, column: str) -> tuple[list[str], list[str]]:
    """Of the models and of the probes. Values that differ only in letter case take their commonest spelling."""
    of_models, of_probes = trials.models.column(column), trials.probes.column(column)
    counts = Counter(chain(of_models, of_probes))
    spelling = {value.casefold(): value for value in sorted(counts, key=lambda value: (counts[value], value))}
    return [spelling[value.casefold()] for value in of_models], [spelling[value.casefold()] for value in of_probes]


def _of_people(trials: Trials, column: str) -> dict[int, str]:
    """Each person's value; nothing if anybody has two, or if people are unknown."""
    people = [*trials.model_person.tolist(), *trials.probe_person.tolist()]
    values = chain(*_values(trials, column))
    stated = {(person, value) for person, value in zip(people, values, strict=True) if value}
    return dict(stated) if len(dict(stated)) == len(stated) and not trials.anonymous else {}


def _divided(trials: Trials, split: Split) -> Iterator[tuple[str, Array]]:
    """Each value, with the indices of its trials."""
    of_models, of_probes = _values(trials, split.column)
    if attribute := _of_people(trials, split.column):
        of_models = [attribute.get(person, "") for person in trials.model_person.tolist()]
        of_probes = [attribute.get(person, "") for person in trials.probe_person.tolist()]
    values, numbers = np.unique([*of_models, *of_probes], return_inverse=True)
    model = numbers[: len(of_models)][trials.model]
    probe = numbers[len(of_models) :][trials.probe]
    match split.side:
        case "same":
            code = np.where(model == probe, probe, -1)
        case "pair":
            code = model * len(values) + probe
        case side:
            code = model if side == "model" else probe
    order = code.argsort(kind="stable")
    for kept in np.split(order, np.flatnonzero(np.diff(code[order])) + 1):
        first = kept[0]
        if split.side == "pair":
            yield f"{values[model[first]] or '(none)'} / {values[probe[first]] or '(none)'}", kept
        elif code[first] >= 0:
            yield str(values[code[first]]), kept
