"""Running tasks on a Dask cluster, whose workers come and go."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from functools import cache
from typing import Any

from distributed import Client, KilledWorker
from distributed.scheduler import NoWorkerError

from sessvar_cli import __version__
from sessvar_cli.errors import UserError
from sessvar_cli.workspace import executors, progress

log = logging.getLogger(__name__)
TIMEOUT = 15  # seconds, to reach the scheduler
LEAST_WORKERS = 8  # assumed of any cluster: an adaptive one grows only when tasks wait


class DaskExecutor(executors.Executor):
    """Keeps as many tasks in flight as the cluster has room for now."""

    def __init__(self, client: Client, jobs: int | None) -> None:
        super().__init__(client.get_executor(pure=False), jobs or LEAST_WORKERS)
        self._client = client
        self._jobs = jobs
        self._address = client.scheduler.address
        self._counted_at = -math.inf
        self._warned_at = -math.inf

    def count_workers(self) -> None:
        now = time.monotonic()
        if now - self._counted_at < executors.PATIENCE:
            return
        self._counted_at = now
        with self._scheduler():
            threads = sum(self._client.nthreads().values())
        self.workers = self._jobs or max(LEAST_WORKERS, threads)
        if not threads and now - self._warned_at > progress.INTERVAL:
            self._warned_at = now
            log.warning("Waiting for Dask workers: %s has none. Start some, or stop with Ctrl-C.", self._address)

    def submit(self, function: Callable[[Any], Any], item: Any) -> futures.Future[Any]:
        with self._scheduler():
            return self.workforce.submit(_on_worker, __version__, function, item)

    def result(self, future: futures.Future[Any]) -> Any:
        if future.cancelled():
            raise self._lost()
        try:
            return future.result()
        except KilledWorker as error:
            raise UserError("Dask workers keep dying on one task. Give them more memory and run again.") from error
        except NoWorkerError as error:
            cause = f"{self._address} had no worker for longer than its no-workers-timeout."
            raise UserError(f"{cause} Start some and run again.") from error

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        """Around a call that needs the scheduler."""
        if self._client.status != "running":
            raise self._lost()
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise self._lost() from error
            raise

    def _lost(self) -> UserError:
        return UserError(
            f"The Dask scheduler at {self._address} has stopped, or dropped the tasks. "
            "Finished work is kept; run the same command when it is back."
        )


@contextmanager
def connect(address: str, jobs: int | None) -> Iterator[DaskExecutor]:
    try:
        client = Client(address, set_as_default=False, timeout=TIMEOUT)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}. Check the address, as in tcp://HOST:8786.") from error
    with client:
        yield DaskExecutor(client, jobs)


def _on_worker(version: str, function: Callable[[Any], Any], item: Any) -> Any:
    _prepare_worker(version)
    return function(item)


@cache
def _prepare_worker(version: str) -> None:
    if version != __version__:
        raise UserError(f"A Dask worker has sessvar {__version__}, and this is {version}. Install the same on both.")
    executors.one_blas_thread()
