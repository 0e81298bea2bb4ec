"""Waiting for work in other threads or processes, without going deaf to Ctrl-C."""

from collections.abc import Collection, Iterator
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

_PAUSE = 0.1  # seconds


def as_they_end(futures: Collection[Future[T]]) -> Iterator[Future[T]]:
    """Like `as_completed`, but it waits in short spells, since Windows cannot interrupt a wait."""
    ended: SimpleQueue[Future[T]] = SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    left = len(futures)
    while left:
        with suppress(Empty):
            yield ended.get(timeout=_PAUSE)
            left -= 1
