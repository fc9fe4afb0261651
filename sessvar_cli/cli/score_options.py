"""The options that put score files in the place of a config."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from sessvar_cli.cli.options import FILE, Command, Request

if TYPE_CHECKING:
    from sessvar_cli.config.schema import Config
    from sessvar_cli.experiments.breakdown import Findings
    from sessvar_cli.experiments.outside_scores import OutsideSystem

SETTABLE = ("calibrate", "evaluation")
Named = tuple[str, Path]  # the name is empty unless it was given


@dataclass(frozen=True)
class ScoreFiles:
    dev: tuple[Named, ...]
    eval: tuple[Named, ...]
    trials: tuple[Path, ...]
    distances: bool
    llr: bool
    fuse: bool

    def check(self, request: Request, unusable: Mapping[str, object]) -> None:
        """Refuse every option that would do nothing. `unusable` has the command's own that need a config."""
        if bool(self.dev) == bool(request.source):
            raise click.UsageError("Give either CONFIG, or --dev FILE with an optional --eval FILE.")
        if request.source:
            given = {f"--{name}": value for name, value in vars(self).items()}
        else:
            given = {f"--{name}": path for name, path in request.paths.items()}
            given |= {"--system": request.systems, "--dask": request.dask, "--device": request.device, **unusable}
            given |= {f"--set {key}": key.split(".")[0] not in SETTABLE for key in request.overrides()}
        for option in (option for option, value in given.items() if value):
            cure = " Their keys are calibrate and those of evaluation." if option.startswith("--set") else ""
            raise click.UsageError(
                f"{option} does not apply to {'a CONFIG' if request.source else 'score files'}.{cure}"
            )
        if self.llr and self.distances:
            raise click.UsageError("Scores cannot be both --llr and --distances.")

    def findings(self, request: Request, folder: Path | None = None) -> "Findings":
        """With a folder, the systems' final scores are also written there."""
        from sessvar_cli.experiments import outside_scores
        from sessvar_cli.experiments.breakdown import Findings
        from sessvar_cli.stages.evaluating import options_of

        config = _config(request)
        options = options_of(config, self.llr)
        given = outside_scores.load(self.systems(), self.trials, self.distances, options)
        systems = [outside_scores.calibrated(one) if config.calibrate else one for one in given]
        if self.fuse:
            systems.append(outside_scores.fused(given))
        if folder:
            self._save(systems, folder)
        return Findings(systems, options)

    def _save(self, systems: Sequence["OutsideSystem"], folder: Path) -> None:
        from sessvar_cli.formats import score_writing
        from sessvar_cli.reporting import records

        writers = {
            folder / f"{quote(system.label, safe='')}-{group}.csv": functools.partial(score_writing.write, file=file)
            for system in systems
            for group, file in system.files.items()
        }
        inputs = {path.resolve() for _, path in (*self.dev, *self.eval)}
        for path in (path for path in writers if path.resolve() in inputs):
            raise click.UsageError(f"{path} is one of the inputs. Choose another --output.")
        records.publish(writers)
        click.echo(f"Wrote {len(writers)} score files to {folder}", err=True)

    def described(self, request: Request) -> dict[str, Any]:
        """What a report shows in the place of a config."""
        paths = {name: [str(path) for path in own] for name, own in self.systems().items()}
        options = {"trials": [str(path) for path in self.trials], "distances": self.distances, "llr": self.llr}
        return {"scores": paths} | options | _config(request).model_dump(mode="json", include=set(SETTABLE))

    def systems(self) -> dict[str, list[Path]]:
        """Each system's files, by name. An eval file belongs to the dev file of its name, or else of its place."""
        plain = _plain_names([path for _, path in self.dev])
        systems = {name or default: [path] for (name, path), default in zip(self.dev, plain, strict=True)}
        if len(systems) < len(self.dev):
            raise click.UsageError("--dev gives one system twice. Name each, as in --dev NAME=FILE.")
        names = [name or default for (name, _), default in zip(self.eval, systems, strict=False)]
        if self.eval and (len(self.eval) != len(systems) or set(names) != set(systems)):
            raise click.UsageError("Give one --eval for each --dev, in the same order or with the same NAME.")
        for name, (_, path) in zip(names, self.eval, strict=True):
            systems[name].append(path)
        return systems


def with_score_files(command: Command) -> Command:
    """Add the options to a command, which receives them as `files`."""
    named: dict[str, Any] = {"multiple": True, "metavar": "[NAME=]FILE", "callback": _named}

    @click.option("--dev", help="A system's dev scores, from any tool. Repeat it for several systems.", **named)
    @click.option("--eval", help="A system's eval scores.", **named)
    @click.option("--trials", type=FILE, multiple=True, help="A trial list: only its trials count, with its labels.")
    @click.option("--distances", is_flag=True, help="Lower scores mean more alike; they are negated.")
    @click.option("--llr", is_flag=True, help="The scores are natural-log likelihood ratios.")
    @click.option("--fuse", is_flag=True, help="Add the fusion of the score files, with weights from dev.")
    @functools.wraps(command)
    def wrapper(request: Request, **options: Any) -> None:
        files = ScoreFiles(**{name: options.pop(name) for name in ScoreFiles.__dataclass_fields__})
        command(request, files, **options)

    return wrapper


def _named(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[Named, ...]:
    """A file's own name may hold an equals sign."""
    pairs = [text.split("=", 1) if "=" in text and not Path(text).exists() else ("", text) for text in texts]
    return tuple((name, Path(FILE.convert(path, parameter, context))) for name, path in pairs)


def _plain_names(paths: Sequence[Path]) -> list[str]:
    """The files' names if those tell them apart, or else their folders', or else the whole paths."""
    for names in ([path.name for path in paths], [path.absolute().parent.name for path in paths]):
        if len(set(names)) == len(paths):
            return names
    return [str(path) for path in paths]


def _config(request: Request) -> "Config":
    return replace(request, source="paper").config
