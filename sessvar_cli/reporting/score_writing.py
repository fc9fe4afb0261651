"""One group's scores in the text formats of Bob and Kaldi. A failure to acquire is written as nan."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.formats import bulk, delimited
from sessvar_cli.formats.bulk import Coded
from sessvar_cli.formats.trial_lists import word
from sessvar_cli.protocols.protocol import Group, Template

Writer = Callable[[Path], None]
FIELDS = {  # of the model, and of the probe
    "4col": (["subject"], ["subject", "id"]),
    "5col": (["subject", "id"], ["subject", "id"]),
    "kaldi": (["id"], ["id"]),
}


@dataclass(frozen=True)
class ScoreWriter:
    name: str  # of the group
    group: Group
    load: Callable[[], Trials]  # they stay in memory only while a file is written

    def files(self, form: str) -> dict[str, Writer]:
        """What writes each file of a format, by the file's name."""
        if form == "bob":
            return {f"scores-{self.name}.csv": self._bob}
        writers: dict[str, Writer] = {f"scores-{self.name}.{form}": partial(self._words, form)}
        if form == "kaldi":
            writers[f"trials-{self.name}.kaldi"] = partial(self._words, form, as_key=True)
        return writers

    def _bob(self, path: Path) -> None:
        trials = self.load()
        probe_names, probes = _described("probe", self.group.probes)
        model_names, models = _described("bio_ref", self.group.models)
        columns = Coded(probes, trials.probe), Coded(models, trials.model), trials.score
        bulk.write(path, columns, ",", _quoted([*probe_names, *model_names, "score"]))

    def _words(self, form: str, path: Path, as_key: bool = False) -> None:
        trials = self.load()
        of_model, of_probe = FIELDS[form]
        models = Coded(_fields(self.group.models, of_model), trials.model)
        probes = Coded(_fields(self.group.probes, of_probe), trials.probe)
        last = Coded([("nontarget",), ("target",)], trials.genuine.view(np.uint8)) if as_key else trials.score
        bulk.write(path, (models, probes, last), " ")


def words(ids: Sequence[str]) -> list[str]:
    """The ids as they are, except that each must be one word."""
    written, meant = [word(id) for id in ids], dict[str, str]()
    for id, text in zip(ids, written, strict=True):
        if meant.setdefault(text, id) != id:
            raise UserError(f"The ids {meant[text]!r} and {id!r} would both be written as {text}. Rename one.")
    return written


def _fields(templates: Sequence[Template], names: Sequence[str]) -> list[tuple[str, ...]]:
    columns = [words([getattr(one, name) for one in templates]) for name in names]
    return list(zip(*columns, strict=True))


def _described(prefix: str, templates: Sequence[Template]) -> tuple[list[str], list[tuple[str, ...]]]:
    """The names of one side's columns, and each template's cells."""
    extra = sorted({column for one in templates for column in one.extra})
    rows = [_quoted([one.id, one.subject, *(one.extra.get(column, "") for column in extra)]) for one in templates]
    return [f"{prefix}_{column}" for column in ("template_id", "subject_id", *extra)], rows


def _quoted(cells: Sequence[str]) -> tuple[str]:
    """A run of CSV cells as one text."""
    line = io.StringIO()
    csv.writer(line).writerow(map(delimited._as_text, cells))
    return (line.getvalue().removesuffix("\r\n"),)
