"""Commands that pack a trained system, and use one."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.data_commands import annotations_option
from sessvar_cli.cli.options import EXISTING, FILE, Request, json_option, output_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.errors import UserError

if TYPE_CHECKING:
    from sessvar_cli.deploy.verifier import Decision, Source

model_argument = click.argument("model", type=FILE)
probe_option = click.option("--probe", type=FILE, required=True, help="The sample to test.")


@click.command(epilog=example("sessvar pack study/config.yaml -o model.h5"))
@with_request()
@output_option("FILE", "The HDF5 file to write.")
def pack(request: Request, output: Path) -> None:
    """Write the system selected on dev to one portable file."""
    from sessvar_cli.deploy import packing
    from sessvar_cli.reporting import tables

    experiment = request.experiment()
    with request.runner() as runner:
        row = packing.pack(experiment, runner, output)
    click.echo("{}: {system}, norm {norm}, threshold {threshold:.4g}, dev EER {dev_eer:.2f}%".format(output, **row))
    for heading, cell in tables.failures([row]).items():
        click.echo(f"{heading}: {cell(row)}%")


@click.command(epilog=example("sessvar verify model.h5 --enroll a1.jpg --enroll a2.jpg --probe b.jpg"))
@model_argument
@click.option("--enroll", "references", type=FILE, multiple=True, required=True, help="A sample of the claimed person.")
@probe_option
@annotations_option
@json_option
def verify(model: Path, references: tuple[Path, ...], probe: Path, annotations: Path | None, as_json: bool) -> None:
    """Decide whether a probe is of the enrolled person.

    Without --annotations, the eyes of uncropped faces are found automatically.
    """
    import sessvar_cli

    verifier, source = sessvar_cli.load(model), _sources(annotations)
    facts = _facts(verifier.verify(verifier.enroll(*map(source, references)), source(probe)))
    if as_json:
        printing.as_json(facts | {"threshold": verifier.threshold})
    else:
        texts = dict(zip(HEADINGS, _texts(facts), strict=True))
        texts["decision"] += f" (threshold {verifier.threshold:.4f})"
        printing.table(None, list(texts.items()))


@click.command(epilog=example("sessvar identify model.h5 --gallery people --probe b.jpg"))
@model_argument
@click.option(
    "--gallery",
    type=EXISTING,
    required=True,
    metavar="DATA",
    help="A folder or a file for each person, or a CSV of paths and people.",
)
@probe_option
@annotations_option
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, help="How many people to list.")
@json_option
def identify(model: Path, gallery: Path, probe: Path, annotations: Path | None, top: int, as_json: bool) -> None:
    """Rank the people of a gallery by how well they match a probe."""
    import sessvar_cli

    verifier, source = sessvar_cli.load(model), _sources(annotations)
    ranking = verifier.identify(verifier.enroll_gallery(gallery, source), source(probe))[:top]
    rows = [{"rank": rank, "person": person} | _facts(decision) for rank, (person, decision) in enumerate(ranking, 1)]
    if as_json:
        printing.as_json(rows)
    else:
        printing.table(
            ("rank", "person", *HEADINGS),
            [(str(row["rank"]), str(row["person"]), *_texts(row)) for row in rows],
            labels=2,
        )


HEADINGS = ("score", "likelihood ratio", "decision")


def _facts(decision: "Decision") -> dict[str, Any]:
    return decision._asdict() | {"likelihood_ratio": math.exp(min(decision.llr, 700))}


def _texts(facts: dict[str, Any]) -> tuple[str, ...]:
    return (f"{facts['score']:.4f}", f"{facts['likelihood_ratio']:.3g}", "accept" if facts["accepted"] else "reject")


def _sources(annotations: Path | None) -> Callable[[Path], "Source"]:
    """What pairs a file with its eyes. The annotations may name any ending of its path; the longest counts."""
    from sessvar_cli.modalities.face.annotations import Annotations

    if annotations is None:
        return Path
    known = Annotations(annotations)

    def source(path: Path) -> "Source":
        try:
            eyes = known.eyes_by_ending(path)
        except ValueError as error:
            raise UserError(f"{path}: {error}. Correct the eye file.") from error
        if eyes is None:
            raise UserError(f"{annotations} has no eye positions for {path}. Add them, or leave out --annotations.")
        return path, eyes

    return source
