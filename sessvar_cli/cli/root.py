"""The `sessvar` group: its sections of commands, its logging, and how failures end."""

import atexit
import ctypes
import errno
import gc
import io
import logging
import os
import platform
import signal
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from sessvar_cli import __version__
from sessvar_cli.errors import UserError

THREAD_COUNTS = (
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)  # each worker takes one core
# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD. Otherwise each large array is faulted in page by page.
MALLOC = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}
CURES = {
    errno.ENOSPC: "Free some space ('sessvar gc' can), or use another --work folder. Finished work is kept.",
    errno.EDQUOT: "Free some quota ('sessvar gc' can), or use another --work folder. Finished work is kept.",
    errno.EACCES: "Check the permissions.",
    errno.EROFS: "Choose a folder that can be written to.",
}


class Stopped(BaseException):
    """A signal asked the program to end."""


class Root(click.Group):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.sections: dict[str, list[click.Command]] = {}

    def add_section(self, title: str, commands: Iterable[click.Command]) -> None:
        self.sections[title] = list(commands)
        for command in self.sections[title]:
            self.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{one.name:<13}", one.get_short_help_str(72)) for one in commands])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _as_a_program():
                return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno is None or error.errno == errno.EPIPE:
                raise
            path = error.filename2 or error.filename
            cause = os.strerror(error.errno) + (f": {path}" if path else "")
            raise click.ClickException(f"{cause}. {CURES.get(error.errno, 'Check the path.')}") from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Lower --jobs, or ask for more memory.") from error
        except (KeyboardInterrupt, Stopped) as stop:
            click.echo("Stopped. Finished work is kept; run the same command to continue.", err=True)
            ctx.exit(128 + (signal.SIGTERM if isinstance(stop, Stopped) else signal.SIGINT))


def _refuse_repeats(ctx: click.Context, words: list[str]) -> None:
    """Click would keep an option's last value, and drop the others without a word."""
    _, _, given = ctx.command.make_parser(ctx).parse_args(list(words))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise click.UsageError(f"{option.opts[-1]} is given {times} times, but takes one value. Keep one.", ctx)


@contextmanager
def _as_a_program() -> Iterator[None]:
    """The process-wide settings, which only the command line may make."""
    for name in THREAD_COUNTS:
        os.environ.setdefault(name, "1")
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in MALLOC.items():
            ctypes.CDLL(None).mallopt(parameter, size)
    gc.set_threshold(2000, 10, 1000)  # full collections, which a long protocol makes slow, become rare
    atexit.register(gc.freeze)  # the last collection would only delay the exit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # a file name that is not UTF-8 prints as its own bytes
    logger = logging.getLogger("sessvar_cli")
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    earlier_action = signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier_action)
        logger.removeHandler(handler)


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
