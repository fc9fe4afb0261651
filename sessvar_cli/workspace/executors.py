"""Where tasks run: this process's threads, or a Dask cluster. Results always return in order."""

import importlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from threadpoolctl import ThreadpoolController

from sessvar_cli.errors import UserError, require

GRANTED_CORES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")
PATIENCE = 1.0  # seconds of waiting for a result, between looks at the workers
_all_cores = threading.Lock()  # callers that overlapped would restore each other's limit on BLAS


@dataclass
class Executor:
    workforce: futures.Executor
    workers: int

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Like the built-in. Only a few results wait at any time, so memory does not grow with the items."""
        waiting = iter(items)
        pending: deque[futures.Future[Any]] = deque()
        try:
            while True:
                self.count_workers()
                room = max(0, 2 * self.workers - len(pending))
                pending.extend(self.submit(function, item) for item in islice(waiting, room))
                if not pending:
                    return
                if futures.wait([pending[0]], PATIENCE).done:
                    yield self.result(pending.popleft())
        except futures.BrokenExecutor as error:
            raise UserError("A worker process died, perhaps for lack of memory. Lower --jobs and run again.") from error
        finally:
            for future in pending:
                future.cancel()

    def count_workers(self) -> None:
        """Bring `workers` up to date, where they come and go."""

    def submit(self, function: Callable[[Any], Any], item: Any) -> futures.Future[Any]:
        return self.workforce.submit(function, item)

    def result(self, future: futures.Future[Any]) -> Any:
        return future.result()


def side_by_side(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map` on all cores, for a few calls that a user waits for. No thread outlives it."""
    with _all_cores, one_blas_thread(), futures.ThreadPoolExecutor(available_cores()) as threads:
        return threads.map(function, items)  # leaving the pool waits for every call


def available_cores() -> int:
    """The cores that this job was given, which may be fewer than the node has."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = [int(value) for name in GRANTED_CORES if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([usable, *granted[:1]]))


@contextmanager
def open_executor(jobs: int | None = None, dask: str | None = None) -> Iterator[Executor]:
    """Each worker gets one BLAS thread, which is also why results do not depend on their number."""
    with one_blas_thread():
        if dask is None:
            workers = jobs or available_cores()
            with futures.ThreadPoolExecutor(workers) as threads:
                yield Executor(threads, workers)
        else:
            require("distributed", "dask")
            from sessvar_cli.workspace.dask_executor import connect

            with connect(dask, jobs) as executor:
                yield executor


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS now. As a context manager, the result lifts the limit at its end."""
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    """Finding the libraries takes far longer than limiting them."""
    # Only loaded libraries can be limited. SciPy's copy is slow to load, and obeys this variable when it does.
    importlib.import_module("numpy" if os.environ.get("OPENBLAS_NUM_THREADS") == "1" else "scipy.linalg")
    return ThreadpoolController().select(user_api="blas")
