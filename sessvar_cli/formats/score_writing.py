"""Writing scores in the text formats of Bob and Kaldi. A failure to acquire is written as nan."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.formats import bulk, delimited
from sessvar_cli.formats.bulk import Coded
from sessvar_cli.formats.scorefiles import ScoreFile
from sessvar_cli.formats.trial_lists import Side, word

FIELDS = {  # of the models, and of the probes
    "4col": (["people"], ["people", "ids"]),
    "5col": (["people", "ids"], ["people", "ids"]),
    "kaldi": (["ids"], ["ids"]),
    "key": (["ids"], ["ids"]),
}


def write(path: Path, file: ScoreFile, form: str = "bob") -> None:
    """As Bob's CSV, which holds all that is known, or in one of FIELDS. A key has labels in place of scores."""
    if form == "bob":
        _write_csv(path, file)
        return
    of_models, of_probes = FIELDS[form]
    last = _labels(file) if form == "key" else file.score
    bulk.write(path, (_fields(file.models, of_models), _fields(file.probes, of_probes), last), " ")


def words(ids: Sequence[str]) -> list[str]:
    """The ids as they are, except that each must be one word."""
    written = [word(id) for id in ids]
    meant: dict[str, str] = {}
    for id, text in zip(ids, written, strict=True):
        if meant.setdefault(text, id) != id:
            raise UserError(f"The ids {meant[text]!r} and {id!r} would both be written as {text}. Rename one.")
    return written


def _write_csv(path: Path, file: ScoreFile) -> None:
    header: list[str] = []
    columns: list[Coded | Array] = []
    for prefix, side in (("probe", file.probes), ("bio_ref", file.models)):
        named = {"template_id": side.ids, "subject_id": side.people, **side.extra}
        if known := {f"{prefix}_{name}": column for name, column in named.items() if column}:
            header += known
            columns.append(Coded([_quoted(cells) for cells in zip(*known.values(), strict=True)], side.index))
    if file.genuine is not None and not (file.models.people and file.probes.people):
        header.append("label")
        columns.append(_labels(file))
    bulk.write(path, [*columns, file.score], ",", _quoted([*header, "score"]))


def _labels(file: ScoreFile) -> Coded:
    assert file.genuine is not None
    return Coded([("nontarget",), ("target",)], file.genuine.view(np.uint8))


def _fields(side: Side, names: Sequence[str]) -> Coded:
    columns = [words(getattr(side, name)) for name in names]
    return Coded(list(zip(*columns, strict=True)), side.index)


def _quoted(cells: Iterable[str]) -> tuple[str]:
    """A run of CSV cells as one text."""
    line = io.StringIO()
    csv.writer(line).writerow(map(delimited.as_text, cells))
    return (line.getvalue().removesuffix("\r\n"),)
