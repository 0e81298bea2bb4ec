"""Environments that draw every arm's reward for many rounds at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import TypeAlias

import numpy as np

from ulmc.environments.protocol import Outcome, Round
from ulmc.support.checks import Floats, Label

# Contexts (or None), rewards and mean rewards. A row is a round; one row of means serves all.
Block: TypeAlias = tuple[Floats | None, Floats, Floats]


def block_rows(width: int) -> int:
    """Return how many rounds of `width` numbers repay a NumPy call and still fit in the cache."""
    return max(1, min(512, 2**14 // width))


class BlockBandit(ABC):
    """Turns blocks of rewards into rounds. No block depends on the arms that were played."""

    arms: tuple[Label, ...]

    @abstractmethod
    def _blocks(self, rng: np.random.Generator) -> Iterator[Block]: ...

    def rounds(self, rng: np.random.Generator) -> Iterator[Round]:
        """Yield rounds without end; see `Environment`."""
        for contexts, rewards, means in self._blocks(rng):
            gaps = np.broadcast_to(means.max(axis=-1, keepdims=True) - means, rewards.shape)
            rows: Iterable[Floats | None] = repeat(None) if contexts is None else contexts
            for row, context in zip(range(len(rewards)), rows, strict=False):
                yield context, partial(_pull, rewards, gaps, row)


def _pull(rewards: Floats, gaps: Floats, row: int, arm: int) -> Outcome:
    reward = rewards.item(row, arm)
    return reward, reward, gaps.item(row, arm)
