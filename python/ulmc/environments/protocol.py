"""What `simulate` asks of an environment."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from ulmc.support.checks import Label

Outcome: TypeAlias = tuple[Any, float, float]
Round: TypeAlias = tuple[Any, Callable[[int], Outcome | None]]


class Environment(Protocol):
    """A bandit problem. It keeps no state between runs, so one object serves every policy.

    >>> import ulmc
    >>> class SecondPays:
    ...     arms = (0, 1)
    ...
    ...     def rounds(self, rng):
    ...         while True:  # A pull returns the observation, the reward and the regret.
    ...             yield None, lambda k: (k, k, 1 - k)
    >>> run = ulmc.simulate(SecondPays(), ulmc.UCB(2, seed=0), 100)
    >>> print(run.regret[-1] < 20)
    True
    """

    @property
    def arms(self) -> Sequence[Label]:
        """The arms' labels."""

    def rounds(self, rng: np.random.Generator) -> Iterator[Round]:
        """Yield `(context, pull)` for each round, the context being None if there is none.

        `pull(k)` is called once, before the next round is asked for. It plays `arms[k]` and
        returns `(observation, reward, regret)`, where the observation is what the policy learns
        from, usually the reward itself. It returns None if the outcome is unknown, as in a log
        that played another arm; that round then does not count.

        Draw the same numbers from `rng` whichever arm is pulled, so that all policies face the
        same problem under one seed.
        """
