"""A policy's warnings about the rows that it learns from, on the logger `ulmc`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ulmc.support.checks import Floats

_muted = ContextVar("muted", default=False)


def say(notice: str) -> None:
    if not _muted.get():
        logging.getLogger("ulmc").warning(notice)


def outlying_reward(reward: Floats) -> None:
    """Warn of an outlier. The core calls this with the reward as an array's first element."""
    say(
        f"the reward {reward[0]:,.10g} lies far from all the others. It counts in full, and "
        "widens the intervals: if it is a mistake, learn again without it"
    )


def reward_set_aside(reward: Floats | list[float]) -> None:
    """Warn of a wild reward, which the core passes as for `outlying_reward`."""
    say(
        f"the reward {reward[0]:,.10g} lies far from all the others, and may be a mistake. It is "
        "set aside, and will count in full if another like it comes"
    )


@contextmanager
def muted() -> Iterator[None]:
    """Silence these notices, for a caller that has already warned of the same rows."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)
