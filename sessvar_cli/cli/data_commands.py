"""Commands that bring data in."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sessvar_cli.cli.options import EXISTING, FOLDER, Request, jobs_option, output_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.workspace.publish import refuse_to_overwrite

if TYPE_CHECKING:
    from sessvar_cli.protocols.lists import Lists

annotations_option = click.option(
    "--annotations", type=EXISTING, metavar="PATH", help="Eye positions: a folder of files, or one table."
)


@click.command(epilog=example("sessvar init photos -o study --annotate", "sessvar run study/config.yaml"))
@click.argument("source", type=EXISTING, metavar="DATA")
@output_option("DIR", "The folder for the protocol and config.yaml.")
@click.option("--annotate", "detect", is_flag=True, help="Find the eyes automatically.")
@annotations_option
@click.option("--cropped", is_flag=True, help="The images are face crops already.")
@click.option("--modality", type=click.Choice(["face", "speech", "features"]), help="[default: by extension]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For the split of people.")
@jobs_option
def init(
    source: Path,
    output: Path,
    detect: bool,
    annotations: Path | None,
    cropped: bool,
    modality: str | None,
    seed: int,
    jobs: int | None,
) -> None:
    """Make a protocol and a config for your own data.

    DATA has one folder for each person, or is a Kaldi data folder, or a CSV with the columns path and
    subject_id.
    """
    from sessvar_cli.experiments import onboarding
    from sessvar_cli.modalities.face.annotations import Annotations
    from sessvar_cli.protocols import splitting
    from sessvar_cli.protocols.locating import SUFFIXES

    if detect + cropped + bool(annotations) > 1:
        raise click.UsageError("Give only one of --annotate, --annotations and --cropped.")
    refuse_to_overwrite(output / "config.yaml")
    refuse_to_overwrite(output / "protocol")
    suffixes = SUFFIXES[modality] if modality else [suffix for known in SUFFIXES.values() for suffix in known]
    data, entries = splitting.collect(source, suffixes)
    splitting.require_people(entries)
    modality = modality or splitting.modality(entries)
    if modality != "face" and (detect or cropped or annotations):
        raise click.UsageError("--annotate, --annotations and --cropped are for faces only.")
    if annotations:
        entries = onboarding.annotated(entries, Annotations(annotations))
    undecided = modality == "face" and not (cropped or detect or any(entry.eyes for entry in entries))
    offer = "These images have no eye positions. Find them now?"
    if detect or (undecided and sys.stdin.isatty() and click.confirm(offer, default=True, err=True)):
        entries, undecided = onboarding.detect(data, entries, jobs), False
    _list_sizes(onboarding.initialise(output, data, entries, seed, modality, cropped))
    if undecided:
        command = shlex.join(["sessvar", "annotate", str(source), "-o", str(output / onboarding.EYES_FILE)])
        click.echo(f"The images have no eye positions. Find them with: {command}")
        click.echo("If they are face crops already, set 'cropped: true' in the config instead.")
    click.echo(f"Then: {shlex.join(['sessvar', 'run', str(output / 'config.yaml')])}")


@click.command(
    epilog=example("sessvar annotate photos -o eyes.csv", "sessvar run study.yaml --set annotations=eyes.csv")
)
@click.argument("source", type=EXISTING, metavar="DATA")
@output_option("FILE", "The CSV of eye positions to write.")
@jobs_option
def annotate(source: Path, output: Path, jobs: int | None) -> None:
    """Find the eyes in every image of a folder or a CSV."""
    from sessvar_cli.experiments import onboarding
    from sessvar_cli.protocols import splitting
    from sessvar_cli.protocols.lists import Entry
    from sessvar_cli.protocols.locating import SUFFIXES, scan

    refuse_to_overwrite(output)
    suffixes = SUFFIXES["face"]
    data, entries = (
        splitting.collect(source, suffixes)
        if source.is_file()
        else (source, [Entry(path, "") for path in scan(source, suffixes)])
    )
    if not entries:
        raise UserError(f"{source} holds no images. Check the path.")
    entries = onboarding.detect(data, entries, jobs)
    onboarding.write_eyes(output, entries)
    click.echo(f"{output}: eyes found in {sum(bool(entry.eyes) for entry in entries):,} of {len(entries):,} images")


@click.command(epilog=example("sessvar protocol banca ~/banca -o banca-lists --annotations ~/banca-eyes"))
@click.argument("name")
@click.argument("data", type=FOLDER)
@output_option("DIR", "The folder for the lists.")
@annotations_option
def protocol(name: str, data: Path, output: Path, annotations: Path | None) -> None:
    """Write the lists of a known database, from your copy of it.

    NAME is atnt, banca, mobio-female, mobio-male, muct, multipie, scface, yaleb, an4, speech-commands or
    voxceleb1.
    """
    from sessvar_cli.experiments import onboarding
    from sessvar_cli.modalities.face.annotations import Annotations
    from sessvar_cli.protocols import databases, lists

    refuse_to_overwrite(output)
    listed = databases.generate(name.lower(), data)
    if annotations:
        eyes = Annotations(annotations)
        listed.entries = {list_name: onboarding.annotated(rows, eyes) for list_name, rows in listed.entries.items()}
    lists.write(listed, output)
    _list_sizes(listed)


@click.command(epilog=example("sessvar check study/config.yaml"))
@with_request()
def check(request: Request) -> None:
    """List every problem in the lists, the files and the config."""
    from sessvar_cli.experiments import onboarding
    from sessvar_cli.protocols.checks import count_trials

    with request.runner() as runner:
        problems, data = onboarding.problems(request.config(), runner.executor)
    if problems:
        raise Problems(problems)
    train = data.protocol.train[""]
    click.echo(f"train: {len(train):,} samples of {len({sample.subject for sample in train}):,} people")
    for name, group in data.protocol.groups.items():
        genuine, total = count_trials(group)
        click.echo(f"{name}: {len(group.models):,} models, {genuine:,} genuine and {total - genuine:,} impostor trials")
    click.echo("No problems found.")


def _list_sizes(lists: "Lists") -> None:
    for name, rows in sorted(lists.entries.items()):
        click.echo(f"{name}.csv: {len(rows):,} samples of {len({row.subject for row in rows}):,} people")
