"""The options that commands share, and the request that they add up to."""

import functools
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sessvar_cli.errors import UserError

if TYPE_CHECKING:
    from sessvar_cli.config.schema import Config
    from sessvar_cli.experiments.graph import Experiment
    from sessvar_cli.stages.runner import Runner

Command = Callable[..., None]
PATH = click.Path(path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
work_option = click.option("--work", type=PATH, metavar="DIR", help="Where artifacts live.  [default: ./work]")
jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Cores to use.  [default: all given]"
)
dask_option = click.option("--dask", metavar="ADDRESS", help="Do the work on this Dask scheduler's workers.")
device_option = click.option("--device", metavar="NAME", help="Where networks run: cpu, cuda or cuda:N.")


def output_option(metavar: str, help: str, required: bool = True) -> Callable[[Command], Command]:
    return click.option("-o", "--output", type=PATH, metavar=metavar, required=required, help=help)


def grid_option(required: bool) -> Callable[[Command], Command]:
    help = "A config key and the values to try. Several make a product."
    return click.option("--grid", "grids", multiple=True, required=required, metavar="KEY=A,B,...", help=help)


@dataclass(frozen=True)
class Request:
    """A config and its overrides, as typed."""

    source: str | None
    data: Path | None = None
    protocol: Path | None = None
    work: Path | None = None
    assignments: tuple[str, ...] = ()
    systems: tuple[str, ...] = ()
    jobs: int | None = None
    dask: str | None = None
    device: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)  # overrides that the command adds

    @property
    def paths(self) -> dict[str, Path]:
        named = {"data": self.data, "protocol": self.protocol, "work": self.work}
        return {name: path for name, path in named.items() if path}

    @property
    def arguments(self) -> list[str]:
        """The words that repeat this request."""
        words = [self.source or ""]
        for name, path in self.paths.items():
            words += [f"--{name}", str(path)]
        for assignment in self.assignments:
            words += ["--set", assignment]
        for system in self.systems:
            words += ["--system", system]
        return words

    def overrides(self) -> dict[str, Any]:
        """The dotted keys that the options set. No key may get two values."""
        from sessvar_cli.config.loading import assignments

        given = [(f"--set {text}", assignments([text])) for text in self.assignments]
        given += [(f"--{name} {path}", {name: path}) for name, path in self.paths.items()]
        if self.systems:
            given.append(("--system", {"systems": ",".join(self.systems)}))
        if self.device:
            given.append((f"--device {self.device}", {"net.device": self.device}))
        given += [("this command's own options", {key: value}) for key, value in self.extra.items()]

        overrides: dict[str, Any] = {}
        origins: dict[str, str] = {}
        for origin, tree in given:
            for key, value in _leaves(tree):
                for other, earlier in overrides.items():
                    overlap = f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.")
                    if overlap and str(earlier) != str(value):
                        raise UserError(f"{key} gets two values, from {origins[other]} and from {origin}. Keep one.")
                overrides[key] = value
                origins[key] = origin
        return overrides

    @property
    def config(self) -> "Config":
        config, _ = self._loaded
        return config

    @property
    def recipe(self) -> str | None:
        _, recipe = self._loaded
        return recipe

    @functools.cached_property
    def _loaded(self) -> tuple["Config", str | None]:
        """Read at the start: the file may be edited while the command runs."""
        from sessvar_cli.config.loading import load, recipe_of

        if self.source is None:
            raise UserError("No CONFIG is given. Name a YAML file or a bundled config.")
        return load(self.source, self.overrides()), recipe_of(self.source)

    def experiment(self) -> "Experiment":
        config = self.config
        from sessvar_cli.experiments.graph import Experiment

        return Experiment(config)

    @contextmanager
    def runner(self) -> Iterator["Runner"]:
        from sessvar_cli.stages.runner import Runner
        from sessvar_cli.workspace.executors import open_executor

        with open_executor(self.jobs, self.dask) as executor:
            if self.dask:  # its client logs a traceback for each failure that the executor explains
                for name in ("distributed", "distributed.client", "tornado"):
                    logging.getLogger(name).setLevel(logging.CRITICAL)
            yield Runner(executor, self.arguments)


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def request_options(command: Command) -> Command:
    """The options that override a config."""
    options = [
        click.option("--data", type=PATH, metavar="DIR", help="The folder that the protocol's paths start from."),
        click.option("--protocol", type=PATH, metavar="DIR", help="The protocol's folder or tarball."),
        work_option,
        click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Override a config key."),
        click.option("--system", "systems", multiple=True, metavar="NAME", help="Use only these systems."),
    ]
    return _with_options(command, options)


def _with_options(command: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    """They are listed in this order."""
    for option in reversed(options):
        command = option(command)
    return command


def with_request(computes: bool = True, required: bool = True) -> Callable[[Command], Command]:
    """Add CONFIG and its options to a command, which receives them as its first argument."""
    metavar = "CONFIG" if required else "[CONFIG]"
    source = click.argument("source", metavar=metavar, required=required, shell_complete=_configs)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**options: Any) -> None:
            own = {name: options.pop(name) for name in Request.__dataclass_fields__ if name in options}
            command(Request(**own), **options)

        computing = [jobs_option, dask_option, device_option] if computes else []
        return source(request_options(_with_options(wrapper, computing)))

    return decorate


def parse_shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text or "0/1")
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter("write I/N, with I from 0 to N - 1, as in 0/4.")
    return int(match[1]), int(match[2])


def _configs(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    from sessvar_cli.config.loading import bundled

    folder = Path(start) if start.endswith("/") else Path(start).parent
    nearby = []
    for path in folder.glob("*"):
        if path.is_dir():
            nearby.append(f"{path}/")
        elif path.suffix in (".yaml", ".yml"):
            nearby.append(str(path))
    return [name for name in (*bundled(), *nearby) if name.startswith(start)]
