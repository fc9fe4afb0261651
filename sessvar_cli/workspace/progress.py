"""Signs of life from long work, on stderr: a bar on a terminal, and elsewhere a line now and then."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)
INTERVAL = 60.0  # seconds between lines


@contextmanager
def progress(title: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[[], None]]:
    """Yield the function to call after each unit of work."""
    bar = tqdm(desc=title, total=total, unit=unit, initial=done, leave=False, disable=None, delay=0.3)

    def advance() -> None:
        nonlocal done
        done += 1
        bar.update()

    def report() -> None:
        if bar.disable:
            log.info("%s: at %s %d of %d", title, unit, min(done + 1, total), total)

    with bar, repeating(report, INTERVAL):
        yield advance


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `action` at intervals, in a thread of its own, until the block ends."""
    finished = threading.Event()

    def repeat() -> None:
        while not finished.wait(seconds):
            action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
