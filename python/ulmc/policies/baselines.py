"""Policies to compare with. None depends on the units of the rewards or of the features."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ulmc.features.encoding import Encoding
from ulmc.policies.labels import eligible_positions, position_of
from ulmc.policies.ridge import RidgeArms
from ulmc.support import checks
from ulmc.support.checks import Floats, Label
from ulmc.support.streams import generator
from ulmc.support.types import Row

_BOOLEANS = (bool, np.bool_)


class Baseline(ABC):
    """Checks arguments, and plays the eligible arm of highest score, breaking ties at random."""

    def __init__(self, arms: int | Iterable[Label], *, seed: int | None = None) -> None:
        self.arms = checks.labels(arms)
        self._positions = {arm: position for position, arm in enumerate(self.arms)}
        self._rng = generator(seed, "baseline")
        self._encoding: Encoding | None = None
        self._width: int | None = None

    def select(
        self, context: Row | None = None, *, eligible: Iterable[Label] | None = None
    ) -> Label:
        """Return the arm to play, from `eligible` if that is given."""
        allowed = None if eligible is None else eligible_positions(self._positions, eligible)
        scores = self._scores(self._features(context))
        if allowed is not None:
            scores = scores[allowed]
        best = (scores == scores.max()).nonzero()[0]
        choice = best[0] if len(best) == 1 else best[self._rng.integers(len(best))]
        return self.arms[int(choice if allowed is None else allowed[choice])]

    def update(
        self, arm: Label, reward: float, context: Row | None = None, *, weight: float = 1.0
    ) -> None:
        """Learn that `arm` paid `reward`, as `weight` observations with that mean."""
        position = position_of(self._positions, checks.label(arm))
        reward = checks.number("reward", int(reward) if isinstance(reward, _BOOLEANS) else reward)
        weight = checks.number("weight", weight, low=0)
        features = self._features(context)
        if weight:
            self._learn(position, features, reward, weight)

    @abstractmethod
    def _scores(self, features: Floats) -> Floats: ...

    @abstractmethod
    def _learn(self, position: int, features: Floats, reward: float, weight: float) -> None: ...

    def _features(self, context: Any) -> Floats:
        """Return a context as an array. The first context fixes the number of features."""
        encoding = self._encoding
        if context is None:
            features = np.empty(0)
        elif isinstance(context, Mapping) or hasattr(context, "iloc"):
            encoding = encoding or Encoding.numeric(list(context.keys()))
            features = encoding.dense_row(context)
        else:
            features = checks.finite("context", context, ndim=1)
        if self._width not in (None, len(features)):
            raise ValueError(f"context has {len(features)} features, not {self._width} as before")
        self._encoding = encoding
        self._width = len(features)
        return features


class Uniform(Baseline):
    """Plays an arm at random, and learns nothing.

    >>> import ulmc
    >>> policy = ulmc.Uniform(2, seed=0)
    >>> run = ulmc.simulate(ulmc.BernoulliBandit([0.1, 0.9]), policy, 1000, seed=0)
    >>> print(run.rewards.mean().round(1))
    0.5
    """

    def _scores(self, features: Floats) -> Floats:
        return self._rng.random(len(self.arms))

    def _learn(self, position: int, features: Floats, reward: float, weight: float) -> None:
        pass


class _Regressing(Baseline):
    """Plays every arm once, then scores each by a ridge regression of its rewards."""

    _ridge: RidgeArms | None = None

    @abstractmethod
    def _estimates(self, ridge: RidgeArms, features: Floats) -> Floats: ...

    def _scores(self, features: Floats) -> Floats:
        if self._ridge is None:
            return np.zeros(len(self.arms))
        # An arm that has had no update scores infinity, and so is played first.
        return np.where(self._ridge.updates, self._estimates(self._ridge, features), np.inf)

    def _learn(self, position: int, features: Floats, reward: float, weight: float) -> None:
        self._ridge = self._ridge or RidgeArms(len(self.arms), features, reward)
        self._ridge.add(position, features, reward, weight)


class UCB(_Regressing):
    """Plays the arm of highest estimate + width · √(2 log t) standard errors.

    Without contexts this is UCB1 for rewards of unknown scale, and with them LinUCB (Li, Chu,
    Langford and Schapire, 2010). The sd of all t rewards so far stands in for the noise's.

    >>> import ulmc
    >>> policy = ulmc.UCB(2, seed=0)
    >>> run = ulmc.simulate(ulmc.BernoulliBandit([0.1, 0.9]), policy, 1000, seed=0)
    >>> print(run.regret[-1] < 50)
    True
    """

    def __init__(
        self, arms: int | Iterable[Label], *, width: float = 1.0, seed: int | None = None
    ) -> None:
        super().__init__(arms, seed=seed)
        self._multiple = checks.positive("width", width)

    def _estimates(self, ridge: RidgeArms, features: Floats) -> Floats:
        # While all rewards are equal so are the estimates, and any scale picks the least known arm.
        variance = ridge.reward_variance or 1.0
        radius = self._multiple * math.sqrt(2 * math.log1p(ridge.total_weight) * variance)
        return ridge.predict(features, radius)


class EpsilonGreedy(_Regressing):
    """Plays an arm at random with probability `epsilon`, and otherwise that of highest estimate.

    >>> import ulmc
    >>> policy = ulmc.EpsilonGreedy(2, epsilon=0.1, seed=0)
    >>> run = ulmc.simulate(ulmc.BernoulliBandit([0.1, 0.9]), policy, 1000, seed=0)
    >>> print(run.regret[-1] < 100)
    True
    """

    def __init__(
        self, arms: int | Iterable[Label], *, epsilon: float = 0.1, seed: int | None = None
    ) -> None:
        super().__init__(arms, seed=seed)
        self._epsilon = checks.number("epsilon", epsilon, low=0, high=1)

    def _estimates(self, ridge: RidgeArms, features: Floats) -> Floats:
        if self._rng.random() < self._epsilon:
            return self._rng.random(len(self.arms))
        return ridge.predict(features)
