"""Commands that bring data in."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sessvar_cli.cli.options import EXISTING, FILE, FOLDER, Request, jobs_option, output_option, with_request
from sessvar_cli.cli.root import example
from sessvar_cli.errors import Problems, UserError

if TYPE_CHECKING:
    from sessvar_cli.datasets.lists import Lists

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
    from sessvar_cli.datasets import splitting
    from sessvar_cli.datasets.annotations import Annotations
    from sessvar_cli.datasets.locating import SUFFIXES
    from sessvar_cli.studies import onboarding

    if detect + cropped + bool(annotations) > 1:
        raise click.UsageError("Give only one of --annotate, --annotations and --cropped.")
    onboarding.refuse_to_overwrite(output / "config.yaml", output / "protocol")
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
    from sessvar_cli.datasets import splitting
    from sessvar_cli.datasets.lists import Entry
    from sessvar_cli.datasets.locating import SUFFIXES, scan
    from sessvar_cli.studies import onboarding

    onboarding.refuse_to_overwrite(output)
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
    from sessvar_cli.datasets import databases, lists
    from sessvar_cli.datasets.annotations import Annotations
    from sessvar_cli.studies import onboarding

    onboarding.refuse_to_overwrite(output)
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
    from sessvar_cli.datasets.checks import count_trials
    from sessvar_cli.studies import onboarding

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


@click.command(
    "import",
    epilog=example("sessvar import study.yaml --ubm ubm.hdf5 --jfa jfa.hdf5 -o bob.yaml", "sessvar run bob.yaml"),
)
@with_request()
@click.option("--ubm", type=FILE, help="Bob's UBM, in the new or the legacy layout.")
@click.option("--isv", type=FILE, help="Bob's ISV projector, which holds its UBM.")
@click.option("--jfa", type=FILE, help="Bob's JFA file. It needs --ubm.")
@click.option("--features", type=FOLDER, metavar="DIR", help="One .npy or HDF5 file for each listed sample.")
@output_option("FILE", "The config to write: CONFIG, with the imports.")
def import_(request: Request, features: Path | None, output: Path, **models: Path | None) -> None:
    """Take Bob's models, or any features, into an experiment."""
    from sessvar_cli.config import loading
    from sessvar_cli.stages.background import ImportUbm
    from sessvar_cli.stages.features import ImportFeatures
    from sessvar_cli.stages.runner import check
    from sessvar_cli.stages.subspaces import ImportIsv
    from sessvar_cli.studies import onboarding

    if not (features or any(models.values())):
        raise click.UsageError("Give at least one of --ubm, --isv, --jfa and --features.")
    onboarding.refuse_to_overwrite(output)
    extra = {f"imports.{kind}": path for kind, path in models.items() if path}
    request = replace(request, extra=extra | ({"modality": "features", "data": features} if features else {}))
    experiment = request.experiment()
    stages = ["extract", "train-ubm", *(f"train-{kind}" for kind in ("isv", "jfa") if models[kind])]
    imported = [
        one
        for stage in stages
        for one in experiment.stage(stage)
        if isinstance(one, ImportFeatures | ImportUbm | ImportIsv)
    ]
    check([one for one in experiment.stage("stats") if isinstance(one.inputs[-1], ImportUbm)])
    with request.runner() as runner:
        runner.run(imported)
    onboarding.write_config(output, loading.derived(request.source or "", request.overrides()))
    click.echo(f"Then: {shlex.join(['sessvar', 'run', str(output)])}")


@click.command(epilog=example("sessvar export muct --data ~/muct --format bob --format ubm -o exported"))
@with_request()
@click.option(
    "--format",
    "forms",
    type=click.Choice(["bob", "4col", "5col", "kaldi", "ubm"], case_sensitive=False),
    multiple=True,
    default=["bob"],
    show_default=True,
    help="Scores in this format, or the UBM as Bob's HDF5.",
)
@output_option("DIR", "The folder to write to.")
def export(request: Request, forms: tuple[str, ...], output: Path) -> None:
    """Write scores for Bob or Kaldi, and the UBM for Bob."""
    from sessvar_cli.studies import exporting

    experiment = request.experiment()
    with request.runner() as runner:
        for form in forms:
            written = (
                exporting.ubms(experiment, runner, output)
                if form == "ubm"
                else exporting.scores(experiment, runner, form, output)
            )
            click.echo("\n".join(map(str, written)))


def _list_sizes(lists: "Lists") -> None:
    for name, rows in sorted(lists.entries.items()):
        click.echo(f"{name}.csv: {len(rows):,} samples of {len({row.subject for row in rows}):,} people")
