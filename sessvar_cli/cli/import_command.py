"""The `import` command."""

import shlex
from dataclasses import replace
from pathlib import Path

import click

from sessvar_cli.cli.options import FILE, FOLDER, Request, output_option, with_request
from sessvar_cli.cli.root import example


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
    from sessvar_cli.experiments import onboarding
    from sessvar_cli.workspace.publish import refuse_to_overwrite

    if not (features or any(models.values())):
        raise click.UsageError("Give at least one of --ubm, --isv, --jfa and --features.")
    refuse_to_overwrite(output)
    extra = {f"imports.{kind}": path for kind, path in models.items() if path}
    request = replace(request, extra=extra | ({"modality": "features", "data": features} if features else {}))
    experiment = request.experiment()
    stages = ["train-ubm", *(f"train-{kind}" for kind in ("isv", "jfa") if models[kind])]
    imported = [one for stage in stages for one in experiment.stage(stage) if one.label == "imported"]
    imported += [one for one in experiment.stage("extract") if not one.inputs]
    with request.runner() as runner:
        runner.run(imported)
    onboarding.write_config(output, loading.derived(request.source or "", request.overrides()))
    click.echo(f"Then: {shlex.join(['sessvar', 'run', str(output)])}")
