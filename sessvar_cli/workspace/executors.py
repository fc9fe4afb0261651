"""Where tasks run: this process's threads, or a Dask cluster. Results always return in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from sessvar_cli.errors import UserError, require

GRANTED_CORES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


@dataclass(frozen=True)
class Executor:
    pool: futures.Executor
    workers: int

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Like the built-in. Only a few results wait at any time, so memory does not grow with the items."""
        pending: deque[futures.Future[Any]] = deque()
        try:
            for item in items:
                pending.append(self.pool.submit(function, item))
                if len(pending) >= 2 * self.workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def available_cores() -> int:
    """The cores that this job was given, which may be fewer than the node has."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = [int(value) for name in GRANTED_CORES if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([usable, *granted[:1]]))


@contextmanager
def open_executor(jobs: int | None = None, dask: str | None = None) -> Iterator[Executor]:
    """Each worker gets one BLAS thread, which is also why results do not depend on their number."""
    _one_blas_thread()
    if dask is None:
        with futures.ThreadPoolExecutor(workers := jobs or available_cores()) as pool:
            yield Executor(pool, workers)
        return
    require("distributed", "dask")
    from distributed import Client, KilledWorker, WorkerPlugin

    class OneThread(WorkerPlugin):
        def setup(self, worker: object) -> None:
            _one_blas_thread()

    try:
        client = Client(dask, set_as_default=False, timeout=15)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {dask}. Check the address, as in tcp://HOST:8786.") from error
    with client:
        client.register_plugin(OneThread(), name="sessvar-one-thread")
        client.wait_for_workers(1)
        try:
            yield Executor(client.get_executor(pure=False), jobs or max(2, sum(client.nthreads().values())))
        except KilledWorker as error:
            raise UserError("Dask workers keep dying on one task. Give them more memory and run again.") from error


def _one_blas_thread() -> None:
    import numpy  # noqa: F401 - the limit applies only to libraries that are loaded

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for SciPy's copy, which loads with the first kernel
    threadpool_limits(1, "blas")
