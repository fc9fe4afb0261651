"""Scores in the text formats of Bob and Kaldi."""

import io
import re
import tarfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from urllib.parse import quote

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.rates import CHUNK
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.formats import delimited
from sessvar_cli.protocols import checks
from sessvar_cli.protocols.protocol import Group, Template

LABELS = {"1": True, "+1": True, "-1": False, "0": False, "target": True, "nontarget": False}
WORD_COLUMNS = {4: (0, 0, 1, 2, 3), 5: (0, 1, 2, 3, 4)}  # of claimed person, model, true person, probe, score
CSV_COLUMNS = (
    ("bio_ref_subject_id", "bio_ref_reference_id"),
    ("bio_ref_template_id", "bio_ref_reference_id", "bio_ref_subject_id"),
    ("probe_subject_id", "probe_reference_id"),
    ("probe_template_id", "probe_key", "probe_subject_id", "probe_reference_id"),
    ("score",),
)


def read(path: Path, keys: Sequence[Path] = ()) -> Trials:
    """Bob's CSV, or 2, 4 or 5 columns; Kaldi's 3 columns take their labels from the trial lists `keys`."""
    with _open(path) as file:
        start = list(islice(file, delimited.HEADER_WITHIN))
        if delimited.table(start, _is_header) and (found := delimited.table(chain(start, file), _is_header)):
            header, rows = found
            columns = [next(header.index(name) for name in names if name in header) for names in CSV_COLUMNS]
            return _of_people(path, rows, columns, len(header))
        rows = delimited.words(chain(start, file))
        first = next(rows, (0, []))
        width, rows = len(first[1]), chain([first], rows)
        if width in WORD_COLUMNS:
            return _of_people(path, rows, WORD_COLUMNS[width], width)
        if width == 2:
            return _labelled(path, rows, width, _label_and_score)
        if width == 3:
            labels = _trial_labels(path, keys)
            return _labelled(path, rows, width, lambda cells: (labels[cells[0], cells[1]], cells[2]))
    raise UserError(
        f"{path} is not a score file. Give 2, 3, 4 or 5 columns separated by spaces, or a CSV with the "
        "columns probe_subject_id, bio_ref_subject_id and score."
    )


def write(form: str, folder: Path, name: str, group: Group, scores: Array) -> list[Path]:
    """One group's scores, as `bob`, `4col`, `5col` or `kaldi`. A failure to acquire is written as nan."""
    folder.mkdir(parents=True, exist_ok=True)
    if form == "bob":
        extra = sorted({column for probe in group.probes for column in probe.extra})
        header = ["probe_template_id", "probe_subject_id", *(f"probe_{column}" for column in extra)]
        rows = (
            [
                probe.id,
                probe.subject,
                *(probe.extra.get(column, "") for column in extra),
                model.id,
                model.subject,
                score,
            ]
            for model, probe, score in _trials(group.models, group.probes, group, scores)
        )
        delimited.write(
            path := folder / f"scores-{name}.csv", [*header, "bio_ref_template_id", "bio_ref_subject_id", "score"], rows
        )
        return [path]
    layouts = {
        "4col": {f"scores-{name}.4col": "{0.subject} {1.subject} {1.id} {2}\n"},
        "5col": {f"scores-{name}.5col": "{0.subject} {0.id} {1.subject} {1.id} {2}\n"},
        "kaldi": {f"scores-{name}.kaldi": "{0.id} {1.id} {2}\n", f"trials-{name}.kaldi": "{0.id} {1.id} {3}\n"},
    }[form]
    models, probes = (
        [one._replace(subject=_word(one.subject), id=_word(one.id)) for one in role]
        for role in (group.models, group.probes)
    )
    for filename, layout in layouts.items():
        with (folder / filename).open("w", encoding="utf-8") as file:
            for model, probe, score in _trials(models, probes, group, scores):
                file.write(
                    layout.format(model, probe, score, "target" if model.subject == probe.subject else "nontarget")
                )
    return [folder / filename for filename in layouts]


def _trials(
    models: Sequence[Template], probes: Sequence[Template], group: Group, scores: Array
) -> Iterator[tuple[Template, Template, str]]:
    model, probe = group.trials()
    for start in range(0, len(scores), CHUNK):
        for m, p, score in zip(*(a[start : start + CHUNK].tolist() for a in (model, probe, scores)), strict=True):
            yield models[m], probes[p], f"{score:.9g}"


def _word(text: str) -> str:
    """Percent-encoded where it would otherwise split a line or start a comment."""
    return re.sub(r"[\s%#]", lambda match: quote(match[0]), text)


@contextmanager
def _open(path: Path) -> Iterator[Iterable[str]]:
    if not tarfile.is_tarfile(path):
        with delimited.open_text(path) as text:
            yield text
        return
    with tarfile.open(path) as archive, delimited.decoding(path):
        members = [member for member in archive if member.isfile()]
        if len(members) != 1 or not (file := archive.extractfile(members[0])):
            raise UserError(f"{path} holds {len(members)} files, not one. Unpack the score file that you mean.")
        yield io.TextIOWrapper(file, encoding="utf-8-sig", newline="")


def _is_header(header: Sequence[str]) -> bool:
    return all(any(name in header for name in names) for names in CSV_COLUMNS)


def _score(text: str) -> float:
    try:
        if abs(score := float(text)) != np.inf:
            return score
    except ValueError:
        pass
    return delimited.number(text) if text and text != "None" else np.nan


def _of_people(path: Path, rows: delimited.Rows, columns: Sequence[int], width: int) -> Trials:
    claimed, model, true, probe, score = columns
    models, probes = dict[tuple[str, str], int](), dict[tuple[str, str], int]()
    scores, of_model, of_probe = array("d"), array("i"), array("i")
    for number, cells in rows:
        try:
            if len(cells) != width and (len(cells) <= max(columns) or any(cells[width:])):
                raise ValueError(f"expected {width} columns, not {len(cells)}")
            if not (cells[claimed] and cells[true]):
                raise ValueError("a subject id is empty")
            scores.append(_score(cells[score]))
        except ValueError as error:
            raise UserError(f"{path}:{number}: {error}. Correct the line.") from error
        of_model.append(models.setdefault((cells[claimed], cells[model]), len(models)))
        of_probe.append(probes.setdefault((cells[true], cells[probe]), len(probes)))
    if not scores:
        raise UserError(f"{path} holds no scores. Check that it is the right file.")
    people = [person for person, _ in models], [person for person, _ in probes]
    for _, question in checks.near_twins([*people[0], *people[1]]):
        raise UserError(f"{path}: {question}")
    return Trials.named(np.asarray(scores), np.asarray(of_model), np.asarray(of_probe), people)


def _labelled(path: Path, rows: delimited.Rows, width: int, parse: Callable[[list[str]], tuple[bool, str]]) -> Trials:
    scores, labels = array("d"), bytearray()
    for number, cells in rows:
        try:
            if len(cells) != width:
                raise ValueError(f"expected {width} columns, not {len(cells)}")
            label, score = parse(cells)
            scores.append(_score(score))
        except (KeyError, ValueError) as error:
            reason = "this trial has no known label" if isinstance(error, KeyError) else error
            raise UserError(f"{path}:{number}: {reason}. Correct the line.") from error
        labels.append(label)
    return Trials.labelled(np.asarray(scores), np.frombuffer(labels, bool))


def _label_and_score(cells: list[str]) -> tuple[bool, str]:
    """bob.measure puts 1 or -1 first; Kaldi's compute-eer puts target or nontarget last."""
    label, score = reversed(cells) if cells[1].lower().endswith("target") else cells
    return LABELS[label.lower()], score


def _trial_labels(scores: Path, keys: Sequence[Path]) -> dict[tuple[str, str], bool]:
    if not keys:
        raise UserError(f"{scores} has three columns, so no labels. Give its Kaldi trial list with --trials.")
    labels = {}
    for key in keys:
        with delimited.open_text(key) as file:
            for number, cells in delimited.words(file):
                if len(cells) != 3 or cells[2].lower() not in LABELS:
                    raise UserError(f"{key}:{number}: expected 'model probe target' or 'model probe nontarget'.")
                labels[cells[0], cells[1]] = LABELS[cells[2].lower()]
    return labels
