"""The `sessvar` group: its sections of commands, its logging, and how failures end."""

import errno
import logging
import os
import signal
from collections.abc import Iterable
from typing import Any

import click

from sessvar_cli import __version__
from sessvar_cli.errors import UserError

CURES = {
    errno.ENOSPC: "Free some space ('sessvar gc' can), or use another --work folder. Finished work is kept.",
    errno.EDQUOT: "Free some quota ('sessvar gc' can), or use another --work folder. Finished work is kept.",
    errno.EACCES: "Check the permissions.",
    errno.EROFS: "Choose a folder that can be written to.",
}


class Stopped(BaseException):
    """A signal asked the program to end."""


class Root(click.Group):
    sections: dict[str, list[click.Command]]

    def add_section(self, title: str, commands: Iterable[click.Command]) -> None:
        self.sections = getattr(self, "sections", {}) | {title: list(commands)}
        for command in self.sections[title]:
            self.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{one.name:<13}", one.get_short_help_str(72)) for one in commands])

    def invoke(self, ctx: click.Context) -> Any:
        handler = logging.StreamHandler()
        logger = logging.getLogger("sessvar_cli")
        logger.handlers, logger.level, logger.propagate = [handler], logging.INFO, False
        signal.signal(signal.SIGTERM, _stop)
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno in (None, errno.EPIPE):
                raise
            reason, path = os.strerror(error.errno or 0), error.filename2 or error.filename
            cause = f"{reason}: {path}" if path else reason
            raise click.ClickException(f"{cause}. {CURES.get(error.errno or 0, 'Check the path.')}") from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Lower --jobs, or ask for more memory.") from error
        except (KeyboardInterrupt, Stopped) as stop:
            click.echo("Stopped. Finished work is kept; run the same command to continue.", err=True)
            ctx.exit(128 + (signal.SIGTERM if isinstance(stop, Stopped) else signal.SIGINT))


def _stop(*_: object) -> None:
    raise Stopped


def example(*lines: str) -> str:
    """An epilog that Click leaves unwrapped."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


@click.group(
    cls=Root,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=example("sessvar demo", "sessvar run muct --data ~/muct"),
)
@click.version_option(__version__, prog_name="sessvar")
def main() -> None:
    """Biometric verification experiments, one command per stage.

    CONFIG is a YAML file, or the name of a bundled one such as paper, faces or muct.
    """
