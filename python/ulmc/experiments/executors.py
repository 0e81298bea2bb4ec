"""Handing jobs to an executor: the caller's, a pool of local processes, or Dask's."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait

from ulmc.experiments.jobs import Job, perform

Report = Callable[[Job, Future[list[float]]], None]


def on_executor(executor: Executor, jobs: list[Job], report: Report) -> None:
    """Report each job as it ends. If interrupted, cancel those that have not started."""
    futures: dict[Future[list[float]], Job] = {}
    try:
        for job in jobs:
            futures[executor.submit(perform, job)] = job
        for future in as_completed(futures):
            report(futures.pop(future), future)
    finally:
        for future in futures:
            future.cancel()


def on_processes(workers: int, jobs: list[Job], report: Report) -> None:
    """Report each job as it ends, starting a new pool whenever a process dies."""
    while jobs:
        lost = _until_broken(min(workers, len(jobs)), jobs, report)
        # Jobs start in order, so the first ones lost were running. Alone, the one at fault shows.
        for job, _ in lost[:workers]:
            for again in _until_broken(1, [job], report):
                report(*again)
        jobs = [job for job, _ in lost[workers:]]


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Yield an executor on the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: pip install 'ulmc[dask]'") from None
    with Client(address, set_as_default=False) as client:
        yield client.get_executor(pure=False)


def _until_broken(
    workers: int, jobs: list[Job], report: Report
) -> list[tuple[Job, Future[list[float]]]]:
    """Run jobs on a new pool, and return, in order, those that a process's death cut off."""
    broken: Future[list[float]] = Future()
    broken.set_exception(BrokenProcessPool("its process died; it may have run out of memory"))
    unfinished = {job.key: job for job in jobs}
    stop, trigger = multiprocessing.Pipe(duplex=False)
    with stop, trigger, ProcessPoolExecutor(workers, initializer=_obey, initargs=(stop,)) as pool:
        try:
            futures = {}
            with suppress(BrokenProcessPool):
                for job in jobs:
                    futures[pool.submit(perform, job)] = job
            for future in as_completed(futures):
                if not isinstance(future.exception(), BrokenProcessPool):
                    report(unfinished.pop(futures[future].key), future)
        except BaseException:
            trigger.send(None)
            raise
    return [(job, broken) for job in unfinished.values()]


def _obey(stop: "Connection[None, None]") -> None:
    """Make this worker leave Ctrl-C to its parent, and end as soon as that says so or is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        wait([stop, parent.sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
