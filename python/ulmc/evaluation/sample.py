"""A log's rewards, each of which may stand for many, and the shape of their distribution."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulmc.support.checks import Floats

# Above this index a mean is carried by a few values. The variance is infinite from 0.5.
_HEAVY = 0.45
# The mean is infinite from 1, and a log-normal tail looks that heavy in a small sample.
_HEAVIEST = 0.9
# Times the expected share of the mean that lies beyond the sample. At 1, Pareto rewards of shape
# 1.5 are covered 90% of the time; above 3, the intervals are needlessly long.
_TAIL_ALLOWANCE = 3


@dataclass(frozen=True)
class Tail:
    """Hill's estimate from the `count` largest values, which exceed `start`."""

    index: float = 0.0
    start: float = 0.0
    count: int = 0

    @classmethod
    def of(cls, excess: Floats) -> "Tail":
        ordered = np.sort(excess[excess > 0])[::-1]
        if len(ordered) < 9 or ordered[0] < 10 * np.median(ordered):
            return cls()
        count = math.isqrt(len(ordered))
        return cls(float(np.log(ordered[:count] / ordered[count]).mean()), ordered[count], count)


def student_factor(free: Any) -> Any:
    """Return (t / z)² at 95%, which widens a variance that has so few degrees of freedom."""
    return (1 + 1.2 / free + 2.4 / free**2) ** 2


class Sample:
    """A row earns value × reward - cost, if there are `amounts`.

    The rewards of one of the `units` are not independent. `dispersion` multiplies variances.
    """

    def __init__(
        self,
        rewards: Floats,
        counts: Floats | None = None,
        units: NDArray[np.intp] | None = None,
        dispersion: float = 1.0,
        amounts: tuple[Floats | None, Floats | None] = (None, None),
    ) -> None:
        self.rewards = rewards
        values, costs = amounts
        self.has_amounts = values is not None or costs is not None
        self.values = 1.0 if values is None else values
        self.worth = self.values * rewards - (0 if costs is None else costs)
        self._counts = counts
        self._units = units
        self._dispersion = dispersion
        self.size = float(len(rewards) if counts is None else counts.sum())
        self.mean_reward = self.mean(rewards)
        self.is_binary = bool(np.isin(rewards, (0, 1)).all())
        reward_range = np.ptp(np.append(rewards, [0, self.is_binary]))
        self.worth_range = float(reward_range * np.max(np.abs(self.values)))
        excess = rewards - np.median(rewards)
        self._tails = Tail.of(-excess), Tail.of(excess)

    @property
    def is_heavy_tailed(self) -> bool:
        return any(tail.index > _HEAVY for tail in self._tails)

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self._counts))

    def variance_of_mean(self, values: Floats) -> float:
        """With units, it is the larger of the rows' own and of the one from the units' totals."""
        gaps = values - self.mean(values)
        variance = self._dispersion * self.mean(gaps**2) / (self.size - 1)
        if self._units is None:
            return variance
        totals = np.bincount(self._units, gaps if self._counts is None else gaps * self._counts)
        free = max(len(totals) - 1, 1)
        of_units = (totals**2).sum() / self.size**2 * len(totals) / free * student_factor(free)
        return max(variance, float(of_units))

    @property
    def unit_count(self) -> int | None:
        return None if self._units is None else int(self._units.max()) + 1

    def effective_size(self, weights: Floats) -> float:
        square = self.mean(weights**2)
        return self.size * self.mean(weights) ** 2 / square if square else 0.0

    def skew(self, values: Floats) -> float:
        """Return the third moment about zero over the second."""
        if not (size := float(np.abs(values).max())):
            return 0.0
        squares = (scaled := values / size) * scaled
        return size * self.mean(squares * scaled) / self.mean(squares)

    def reward_skew(self, centre: float) -> float:
        """Rewards that are all 0 or all 1 have the limit of a Bernoulli variable's skew, 1 - 2p."""
        if self.is_binary:
            return 1 - 2 * min(max(centre, 0), 1)
        return self.skew(self.rewards - centre)

    def unseen_tails(self, weights: Floats) -> tuple[float, float]:
        """Return how far rewards beyond any in these rows may lower and raise a weighted mean."""

        def beyond(tail: Tail) -> float:
            if not (tail.count and (rows := self.effective_size(weights))):
                return 0.0
            index = min(tail.index, _HEAVIEST)
            largest = tail.start * (tail.count * rows / self.size) ** index
            return float(
                _TAIL_ALLOWANCE * self.mean(weights) * largest / rows * index / (1 - index)
            )

        return beyond(self._tails[0]), beyond(self._tails[1])
