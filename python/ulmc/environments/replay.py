"""Replaying a log whose arms were chosen uniformly (Li, Chu, Langford and Wang, WSDM 2011)."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ulmc.environments.protocol import Outcome, Round
from ulmc.support import checks
from ulmc.support.checks import Label
from ulmc.support.types import Batch

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class ReplayBandit:
    """Offers a log's rows in order. A round counts only if the policy picks the logged arm.

    If the log chose among K arms uniformly, about one row in K counts, and those rows are
    distributed as the policy's own history would have been. `contexts` is a 2-D array, or a data
    frame whose rows the policy gets as dicts.

    A log cannot show what the best choice would have paid. Regret is the mean reward of the
    log's best single arm minus the reward, so a policy that uses contexts can make it negative.

    >>> import ulmc
    >>> environment = ulmc.ReplayBandit(["coat", "hat"] * 100, rewards=[0, 1] * 100)
    >>> policy = ulmc.ThompsonSampling(environment.arms, ulmc.Logistic(), seed=0)
    >>> run = ulmc.simulate(environment, policy, 500, seed=0)
    >>> print(run.rewards.mean() > 0.9)
    True
    """

    def __init__(
        self, arms: Iterable[Label], rewards: ArrayLike, contexts: Batch | None = None
    ) -> None:
        played = [checks.label(arm) for arm in arms]
        self._rewards = checks.finite("rewards", rewards, ndim=1).copy()
        if contexts is None:
            self._contexts: Any = [None] * len(played)
        elif hasattr(contexts, "columns"):
            frame: Any = contexts
            names = list(frame.columns)
            cells = zip(*(frame[name].to_list() for name in names), strict=True)
            self._contexts = [dict(zip(names, row, strict=True)) for row in cells]
        else:
            self._contexts = checks.finite("contexts", contexts, ndim=2).copy()
        if not 0 < len(played) == len(self._rewards) == len(self._contexts):
            raise ValueError(
                f"a log needs rows, each with an arm and a reward, but has {len(played)} arms, "
                f"{len(self._rewards)} rewards and {len(self._contexts)} contexts"
            )
        self.arms, self._played = checks.numbered(played)
        counts = np.bincount(self._played)
        self._best = float((np.bincount(self._played, self._rewards) / counts).max())

        # By Laurent and Massart's bound, a uniform log exceeds this less than once in a million.
        degrees = len(counts) - 1
        if len(counts) * counts.var() / counts.mean() > degrees + 2 * (14 * degrees) ** 0.5 + 28:
            warnings.warn(
                f"the log's arms were not chosen uniformly (they have {counts.min():,} to "
                f"{counts.max():,} rows), so a replay is biased: use ulmc.evaluate",
                RuntimeWarning,
                stacklevel=2,
            )

    def rounds(self, rng: np.random.Generator) -> Iterator[Round]:
        for row, context in enumerate(self._contexts):
            yield context, partial(self._pull, row)

    def _pull(self, row: int, position: int) -> Outcome | None:
        if position != self._played[row]:
            return None
        reward = float(self._rewards[row])
        return reward, reward, self._best - reward
