"""Commands that pack a trained system, and use one."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sessvar_cli.cli import printing
from sessvar_cli.cli.data_commands import annotations_option
from sessvar_cli.cli.options import EXISTING, FILE, Command, Request, json_option, output_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.errors import Problems, UserError

if TYPE_CHECKING:
    from sessvar_cli.deploy.acquiring import Source, Sourcing
    from sessvar_cli.deploy.verifier import Decision, Verifier

HEADINGS = ("score", "likelihood ratio", "decision")
PEOPLE = "A folder or a file for each person, or a CSV of paths and people."
Facts = dict[str, Any]
model_argument = click.argument("model", type=FILE)


def far_option(help: str) -> Callable[[Command], Command]:
    return click.option("--far", metavar="RATE", callback=_parse_rate, help=help)


def probe_option(required: bool) -> Callable[[Command], Command]:
    help = "The sample to test. Several are taken as one person's."
    return click.option("--probe", "probes", type=FILE, multiple=True, required=required, help=help)


def _parse_rate(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    from sessvar_cli.formats.delimited import number

    if text is None:
        return None
    try:
        rate = number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise click.BadParameter("write a share between 0 and 1, or a percentage, as in 0.001 or 0.1%.")
    return rate


@click.command(
    epilog=example("sessvar pack study/config.yaml -o model.h5", "sessvar pack model.h5 --site people -o site.h5")
)
@with_request()
@output_option("FILE", "The HDF5 file to write.")
@far_option("The share of impostors that may be accepted.  [default: 0.1%]")
@click.option("--site", type=EXISTING, metavar="DATA", help=f"Adapt a model to these people. {PEOPLE}")
@annotations_option
def pack(request: Request, output: Path, far: float | None, site: Path | None, annotations: Path | None) -> None:
    """Write the system selected on dev to one portable file.

    With --site, CONFIG is a packed model, which gets a new cohort, calibration and threshold.
    """
    from sessvar_cli.deploy import adapting, packing, support

    source = Path(request.source or "")
    if site:
        if request != Request(request.source, jobs=request.jobs):
            raise click.UsageError("With --site there is no config to override. Give only -o, --far and --annotations.")
        row = adapting.adapt(source, site, _sources(annotations), output, far)
    elif annotations:
        raise click.UsageError("--annotations goes with --site. For a config, use --set annotations=PATH.")
    elif source.is_file() and packing.is_packed(source):
        raise click.UsageError(f"{source} is packed already. To adapt it to other people, add --site.")
    else:
        experiment = request.experiment()
        with request.runner() as runner:
            row = packing.pack(experiment, runner, output, far or support.FAR)
    _print_promises(output, row)


@click.command(
    epilog=example(
        "sessvar verify model.h5 --enroll a1.jpg --enroll a2.jpg --probe b.jpg",
        "sessvar verify model.h5 --pairs pairs.csv --far 0.01%",
    )
)
@model_argument
@click.option("--enroll", "references", type=FILE, multiple=True, help="A sample of the claimed person.")
@probe_option(required=False)
@click.option("--pairs", type=FILE, help="In place of both: a list with two paths on each line.")
@far_option("The share of impostors that may be accepted.  [default: as packed]")
@annotations_option
@json_option
def verify(
    model: Path,
    references: tuple[Path, ...],
    probes: tuple[Path, ...],
    pairs: Path | None,
    far: float | None,
    annotations: Path | None,
    as_json: bool,
) -> None:
    """Decide whether a probe is of the enrolled person.

    Without --annotations, the eyes of uncropped faces are found automatically.
    """
    import sessvar_cli

    if (references or probes) if pairs else not (references and probes):
        raise click.UsageError("Give --enroll and --probe, or else --pairs.")
    verifier = sessvar_cli.load(model)
    source = _sources(annotations)
    if pairs:
        _verify_pairs(verifier, pairs, source, far, as_json)
        return
    with _refusing(as_json):
        decision = verifier.verify(verifier.enroll(*map(source, references)), *map(source, probes), far=far)
    facts = _facts(verifier, decision, verifier.threshold_for(far))
    if as_json:
        printing.as_json(facts)
    else:
        texts = dict(zip(HEADINGS, _texts(facts), strict=True))
        texts["decision"] += f" (threshold {facts['threshold']:z.4f})"
        printing.table(None, list(texts.items()))


@click.command(epilog=example("sessvar identify model.h5 --gallery people --probe b.jpg"))
@model_argument
@click.option("--gallery", type=EXISTING, required=True, metavar="DATA", help=PEOPLE)
@probe_option(required=True)
@far_option("The share of strangers that may be taken for anyone in the gallery.  [default: 1%]")
@annotations_option
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, help="How many people to list.")
@json_option
def identify(
    model: Path,
    gallery: Path,
    probes: tuple[Path, ...],
    far: float | None,
    annotations: Path | None,
    top: int,
    as_json: bool,
) -> None:
    """Say who in a gallery a probe is of, if anyone."""
    import sessvar_cli

    verifier = sessvar_cli.load(model)
    source = _sources(annotations)
    people = verifier.enroll_gallery(gallery, source)
    with _refusing(as_json):
        ranking = verifier.identify(people, *map(source, probes), far=far)
    threshold = verifier.threshold_for(far, len(people))
    rows: list[Facts] = [
        {"rank": rank, "person": person} | _facts(verifier, decision, threshold)
        for rank, (person, decision) in enumerate(ranking[:top], 1)
    ]
    if as_json:
        printing.as_json(rows)
        return
    printing.table(("rank", "person", *HEADINGS), [(str(row["rank"]), row["person"], *_texts(row)) for row in rows], 2)
    answer = rows[0]["person"] if rows[0]["accepted"] else "nobody"
    click.echo(f"\nIdentified: {answer} (threshold {threshold:z.4f}, for a gallery of {len(people):,})")


def _print_promises(output: Path, row: Mapping[str, Any]) -> None:
    from sessvar_cli.deploy.support import percent
    from sessvar_cli.reporting import tables

    group = row["group"]
    lowest, highest = map(math.exp, row["llr_bounds"])
    lines = [
        ("threshold", f"{row['threshold']:z.4g}, for a FAR of {percent(row['far'])}"),
        (f"{group} FAR", f"{percent(row[f'{group}_far'] / 100)} of {row[f'{group}_impostor']:,} trials"),
        (f"{group} FRR", f"{row[f'{group}_frr']:.2f}% of {row[f'{group}_genuine']:,} trials"),
        *((heading, f"{cell(row)}%") for heading, cell in tables.failures([row], [group]).items()),
        ("likelihood ratios", f"from {_ratio(lowest)} to {_ratio(highest)}"),
    ]
    click.echo(f"{output}: {row['system']}, norm {row['norm']}, dev EER {row['dev_eer']:.2f}%")
    printing.table(None, lines)


def _verify_pairs(verifier: "Verifier", path: Path, source: "Sourcing", far: float | None, as_json: bool) -> None:
    from sessvar_cli.deploy import pairs
    from sessvar_cli.deploy.acquiring import Refused

    listed = pairs.read(path)
    files = [(pairs.located(enrol, path), pairs.located(probe, path)) for enrol, probe in listed]
    threshold = verifier.threshold_for(far)
    rows = []
    for (enrol, probe), outcome in zip(listed, verifier.verify_pairs(files, source, far), strict=True):
        facts = _refusal(outcome) if isinstance(outcome, Refused) else _facts(verifier, outcome, threshold)
        rows.append({"enroll": enrol, "probe": probe} | facts)
    if as_json:
        printing.as_json(rows)
    else:
        printing.table((*pairs.HEADER, *HEADINGS), [(row["enroll"], row["probe"], *_texts(row)) for row in rows], 2)
    if refusals := [row["refused"] for row in rows if row["refused"]]:
        raise Problems(refusals, f"{len(refusals):,} of the {len(rows):,} pairs have no decision.")


def _facts(verifier: "Verifier", decision: "Decision", threshold: float) -> Facts:
    return decision._asdict() | {
        "likelihood_ratio": math.exp(min(decision.llr, 700)),
        "at_bound": decision.llr in verifier.llr_bounds,
        "threshold": threshold,
        "refused": None,
    }


def _refusal(error: UserError) -> Facts:
    nothing = dict.fromkeys(("score", "llr", "likelihood_ratio", "at_bound", "threshold"))
    return nothing | {"accepted": False, "refused": str(error)}


@contextmanager
def _refusing(as_json: bool) -> Iterator[None]:
    """A script that reads JSON gets the reason there too."""
    from sessvar_cli.deploy.acquiring import Refused

    try:
        yield
    except Refused as refusal:
        if as_json:
            printing.as_json(_refusal(refusal))
        raise UserError(f"{refusal} Give another sample.") from refusal


def _texts(facts: Facts) -> tuple[str, ...]:
    if facts["refused"]:
        return "-", "-", "refused"
    ratio = _ratio(facts["likelihood_ratio"]) + (" (at the bound)" if facts["at_bound"] else "")
    return f"{facts['score']:.4f}", ratio, "accept" if facts["accepted"] else "reject"


def _ratio(value: float) -> str:
    return f"{value:.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def _sources(annotations: Path | None) -> "Sourcing":
    """What pairs a file with its eyes. The annotations may name any ending of its path; the longest counts."""
    from sessvar_cli.deploy.acquiring import Refused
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
            raise Refused(str(path), f"{annotations} has no eye positions for it")
        return path, eyes

    return source
