"""Handing jobs to an executor: the caller's, a pool of local processes, or Dask's.

A job that fails returns its error as its outcome. An exception from an executor therefore means
that the job was lost, for example because its process died.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait

from ulmc.experiments.jobs import Job, Outcome, describe, perform
from ulmc.support.futures import as_they_end

Report = Callable[[Job, Outcome], None]
Lost = list[tuple[Job, str]]  # each job with the cause of its loss

_MOST_WORKERS = 61 if sys.platform == "win32" else sys.maxsize  # that Python's pool allows


def on_executor(executor: Executor, jobs: list[Job], report: Report) -> None:
    """Report each job as it ends. If interrupted, cancel those that have not started."""
    # Dask replaces a dead worker's jobs itself, but can drop a result that was on its way.
    # So a lost job gets a second attempt.
    lost = _attempt(executor, jobs, report)
    for job, cause in _attempt(executor, [job for job, _ in lost], report):
        report(job, cause)


def on_processes(workers: int, jobs: list[Job], report: Report) -> None:
    """Report each job as it ends, starting a new pool whenever a process dies."""
    workers = min(workers, _MOST_WORKERS)
    while jobs:
        lost = _attempt_on_pool(min(workers, len(jobs)), jobs, report)
        # Jobs start in order, so the first `workers` lost jobs were running when a process died.
        # Running each of those alone shows which one is at fault.
        for suspect, _ in lost[:workers]:
            for job, cause in _attempt_on_pool(1, [suspect], report):
                report(job, cause)
        jobs = [job for job, _ in lost[workers:]]


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Yield an executor on the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('a scheduler needs Dask: install ulmc with the extra "dask"') from None
    with Client(address, set_as_default=False) as client:
        yield client.get_executor(pure=False)


def _attempt(
    executor: Executor, jobs: list[Job], report: Report, abandon: Callable[[], None] | None = None
) -> Lost:
    """Report the jobs that end, and return the others in order, each with the cause.

    If interrupted, call `abandon`, or without it cancel the jobs.
    """
    futures: dict[Future[Outcome], Job] = {}
    causes = {}
    try:
        for job in jobs:
            try:
                futures[executor.submit(perform, job)] = job
            except Exception as error:
                causes[job.key] = describe(error)
        for future in as_they_end(futures):
            try:
                outcome = future.result()
            except Exception as error:
                causes[futures[future].key] = describe(error)
            else:
                report(futures[future], outcome)
    except BaseException:
        if abandon:
            abandon()
        else:
            for future in futures:
                future.cancel()
        raise
    return [(job, causes[job.key]) for job in jobs if job.key in causes]


def _attempt_on_pool(workers: int, jobs: list[Job], report: Report) -> Lost:
    stop, trigger = multiprocessing.Pipe(duplex=False)
    with (
        stop,
        trigger,
        ProcessPoolExecutor(workers, initializer=_exit_with_parent, initargs=(stop,)) as pool,
    ):
        # Cancelling would leave the jobs under way to finish, however long they take.
        return _attempt(pool, jobs, report, lambda: trigger.send(None))


def _exit_with_parent(stop: "Connection[None, None]") -> None:
    """Make this worker ignore Ctrl-C, and exit as soon as its parent sends on `stop` or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        wait([stop, parent.sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
