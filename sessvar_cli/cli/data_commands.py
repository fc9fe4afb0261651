"""Commands that bring data in."""

import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sessvar_cli import registry
from sessvar_cli.cli.options import EXISTING, FILE, FOLDER, Request, jobs_option, output_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.protocols import databases
from sessvar_cli.workspace.publish import refuse_to_overwrite

if TYPE_CHECKING:
    from sessvar_cli.experiments.dataset import Dataset
    from sessvar_cli.protocols.lists import Lists

annotations_option = click.option(
    "--annotations", type=EXISTING, metavar="PATH", help="Eye positions: a folder of files, or one table."
)


@click.command(
    epilog=example(
        "sessvar init photos -o study --annotate",
        "sessvar init recordings -o study --trials trials.txt --pretrained wespeaker",
        "sessvar run study/config.yaml",
    )
)
@click.argument("source", type=EXISTING, metavar="DATA")
@output_option("DIR", "The folder for the protocol and config.yaml.")
@click.option("--annotate", "detect", is_flag=True, help="Find the eyes automatically.")
@annotations_option
@click.option("--cropped", is_flag=True, help="The images are face crops already.")
@click.option("--modality", type=click.Choice(list(registry.MODALITIES)), help="[default: by extension]")
@click.option("--trials", type=FILE, help="Test these trials: LFW's pairs, or a VoxCeleb or Kaldi list.")
@click.option("--folds", type=click.IntRange(1, 99), metavar="N", help="Test every person once, in N folds.")
@click.option("--pretrained", metavar="MODEL", help="Fuse with this network: a name, or an ONNX file.")
@click.option("--pretrained-input", metavar="NAME", help="What an ONNX file takes, such as arcface.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For the split of people.")
@jobs_option
def init(source: Path, output: Path, modality: str | None, **options: Any) -> None:
    """Make a protocol and a config for your own data.

    DATA has one folder for each person, or is a Kaldi data folder, a CSV with the columns path and
    subject_id, or an archive or table of embeddings.
    """
    from sessvar_cli.experiments import footprint, material, onboarding
    from sessvar_cli.workspace.inspection import size_text

    choices = onboarding.Choices(**options)
    eye_options = choices.detect + choices.cropped + bool(choices.annotations)
    if eye_options > 1:
        raise click.UsageError("Give only one of --annotate, --annotations and --cropped.")
    if choices.trials and choices.folds:
        raise click.UsageError("Give only one of --trials and --folds.")
    if choices.pretrained_input and not choices.pretrained:
        raise click.UsageError("--pretrained-input needs --pretrained.")
    refuse_to_overwrite(output / "config.yaml")
    refuse_to_overwrite(output / "protocol")
    given = material.examine(source, modality)
    if eye_options and not given.marked:
        raise click.UsageError("--annotate, --annotations and --cropped are for images of faces only.")
    if given.marked and not eye_options and not any(entry.eyes for entry in given.entries) and sys.stdin.isatty():
        offer = "These images have no eye positions. Find them now?"
        choices = replace(choices, detect=click.confirm(offer, default=True, err=True))
    study = onboarding.plan(given, choices, output)
    onboarding.write(study, output)
    _list_sizes(study.lists)
    if study.pending:
        click.echo(study.pending)
    else:
        needed = footprint.disk_bytes(study.config, study.data)
        free = shutil.disk_usage(output).free
        click.echo(f"The run will need about {size_text(needed)} of disk, and {size_text(free)} is free.")
    if study.awaits_eyes:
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
    from sessvar_cli.experiments import annotating
    from sessvar_cli.protocols import collecting

    if output.is_dir():
        raise UserError(f"{output} is a folder. Name the CSV to write, as in: -o {output / 'eyes.csv'}")
    refuse_to_overwrite(output)
    data, entries = collecting.collect(source, annotating.image_suffixes())
    if not entries:
        raise UserError(f"{source} holds no images. Check the path.")
    entries = annotating.detect(data, entries, jobs)
    annotating.write_eyes(output, entries)
    click.echo(f"{output}: eyes found in {sum(bool(entry.eyes) for entry in entries):,} of {len(entries):,} images")


@click.command(
    help=f"Write the lists of a known database, from your copy of it.\n\nNAME is one of: {', '.join(databases.RULES)}.",
    epilog=example("sessvar protocol banca ~/banca -o banca-lists --annotations ~/banca-eyes"),
)
@click.argument("name")
@click.argument("data", type=FOLDER)
@output_option("DIR", "The folder for the lists.")
@annotations_option
def protocol(name: str, data: Path, output: Path, annotations: Path | None) -> None:
    from sessvar_cli.experiments import annotating
    from sessvar_cli.protocols import lists

    refuse_to_overwrite(output)
    listed = databases.generate(name.lower(), data)
    if source := annotations or listed.annotations:
        annotating.annotate_lists(listed, source)
    lists.write(listed, output)
    _list_sizes(listed)


@click.command(epilog=example("sessvar check study/config.yaml"))
@with_request()
def check(request: Request) -> None:
    """List every problem in the lists, the files and the config."""
    from sessvar_cli.experiments import checking

    with request.runner() as runner:
        problems, data = checking.problems(request.config, runner.executor)
    if problems:
        raise Problems(problems)
    _trial_counts(data)
    click.echo("No problems found.")


def _trial_counts(data: "Dataset") -> None:
    from sessvar_cli.protocols.checks import count_trials

    for fold, protocol in (data.folds or {"": data.protocol}).items():
        train = protocol.train[""]
        people = {sample.subject for sample in train}
        click.echo(f"{Path(fold, 'train')}: {len(train):,} samples of {len(people):,} people")
        for name, group in protocol.groups.items():
            genuine, total = count_trials(group)
            trials = f"{genuine:,} genuine and {total - genuine:,} impostor trials"
            click.echo(f"{Path(fold, name)}: {len(group.models):,} models, {trials}")


def _list_sizes(lists: "Lists") -> None:
    fold, first = next(iter(lists.by_fold().items()))
    if lists.folds:
        click.echo(f"{len(lists.folds)} folds. The first has:")
    for name, rows in sorted(first.entries.items()):
        people = {row.subject for row in rows}
        click.echo(f"{Path(fold, name)}.csv: {len(rows):,} samples of {len(people):,} people")
    for group, pairs in first.pairs.items():
        click.echo(f"{Path(fold, group, 'for_matching.csv')}: {len(pairs):,} trials")
