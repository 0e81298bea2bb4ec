"""Problems made from real data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ulmc.environments.blocks import Block, BlockBandit, block_rows
from ulmc.support import checks
from ulmc.support.checks import Label

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class RecordedBandit(BlockBandit):
    """An arm pays one of its recorded rewards, drawn with replacement.

    `rewards` maps each arm's label to its rewards. Regret is measured by their means.

    >>> import ulmc
    >>> environment = ulmc.RecordedBandit({"diner": [2, 3], "bistro": [4, 5]})
    >>> policy = ulmc.ThompsonSampling(environment.arms, ulmc.Linear(), seed=0)
    >>> run = ulmc.simulate(environment, policy, 500, seed=0)
    >>> print(run.regret[-1] < 50)
    True
    """

    def __init__(self, rewards: Mapping[Any, ArrayLike]) -> None:
        if not isinstance(rewards, Mapping):
            raise TypeError(f"rewards must be a dict of arms' rewards, not a {type(rewards)}")
        self.arms = checks.labels(rewards)
        records = [checks.finite(f"rewards[{arm!r}]", rewards[arm], ndim=1) for arm in self.arms]
        self._sizes = np.array([len(record) for record in records])
        if not self._sizes.all():
            raise ValueError(f"arm {self.arms[self._sizes.argmin()]!r} has no recorded reward")
        self._rewards = np.concatenate(records)
        self._means = np.array([record.mean() for record in records])

    def _blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        shape = block_rows(len(self.arms)), len(self.arms)
        starts = self._sizes.cumsum() - self._sizes
        while True:
            yield None, self._rewards[starts + rng.integers(self._sizes, size=shape)], self._means


class LabelledBandit(BlockBandit):
    """Classification as a bandit: the arms are the classes, and the right one pays 1.

    Rows come in random order, each once before any comes again. Regret counts mistakes.

    >>> import ulmc
    >>> environment = ulmc.LabelledBandit([[0.0], [1.0]], ["cold", "warm"])
    >>> policy = ulmc.ThompsonSampling(environment.arms, ulmc.Logistic(), seed=0)
    >>> run = ulmc.simulate(environment, policy, 500, seed=0)
    >>> print(run.regret[-1] < 20)
    True
    """

    def __init__(self, contexts: ArrayLike, labels: Iterable[Label]) -> None:
        self._contexts = checks.finite("contexts", contexts, ndim=2).copy()
        classes = [checks.label(label) for label in labels]
        if len(classes) != len(self._contexts) or not classes:
            raise ValueError(
                f"a table needs rows and one label for each, but has {len(self._contexts)} rows "
                f"and {len(classes)} labels"
            )
        self.arms, self._answers = checks.numbered(classes)

    def __len__(self) -> int:
        return len(self._answers)

    def _blocks(self, rng: np.random.Generator) -> Iterator[Block]:
        step = block_rows(max(len(self.arms), self._contexts.shape[1]))
        while True:
            for rows in np.split(rng.permutation(len(self)), range(step, len(self), step)):
                rewards = (self._answers[rows, None] == np.arange(len(self.arms))).astype(float)
                yield self._contexts[rows] if self._contexts.size else None, rewards, rewards
