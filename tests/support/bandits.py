"""Bandits with 0/1 rewards and known means, played through `select` and `update` alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

import ulmc
from support.exact import Floats

SPREAD = np.array([0.5, 0.45, 0.4, 0.35, 0.3])
RARE = np.array([0.02, 0.015, 0.01, 0.01, 0.005])
ROTATED = np.array([np.roll(SPREAD, shift) for shift in range(5)])


class Bandit(NamedTuple):
    """Each round's mean reward for every arm, and its context if there is one."""

    means: Floats
    contexts: Floats | None = None

    def regret(self, policy: Any, seed: int) -> Floats:
        """Play every round, and return the regret of each."""
        rounds = len(self.means)
        luck = np.random.default_rng([seed, 1]).random((rounds, 1))
        rewards = (luck < self.means).astype(float).tolist()
        contexts = [None] * rounds if self.contexts is None else self.contexts
        played = []
        for context, reward in zip(contexts, rewards, strict=True):
            arm = policy.select(context)
            policy.update(arm, reward[arm], context)
            played.append(arm)
        return np.asarray(self.means.max(axis=1) - self.means[np.arange(rounds), played])


def segmented(means: ArrayLike, rounds: int, seed: int) -> Bandit:
    """Bernoulli arms; several rows of means are segments, shown as a one-hot context."""
    table = np.atleast_2d(means)
    segments = np.random.default_rng(seed).integers(len(table), size=rounds)
    return Bandit(table[segments], np.eye(len(table))[segments] if len(table) > 1 else None)


def switching(rounds: int) -> Bandit:
    """Bernoulli arms whose order is reversed halfway, when the old best arm turns poor."""
    means = np.array([0.7, 0.5, 0.3])
    return Bandit(np.repeat([means, means[::-1]], rounds // 2, axis=0))


def logistic(rounds: int, seed: int, arms: int = 5, d: int = 5) -> Bandit:
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=(d, arms)) / np.sqrt(d)
    contexts = rng.normal(size=(rounds, d))
    return Bandit(expit(contexts @ slopes), contexts)


def regrets(bandit: Callable[[int], Bandit], seeds: int, **options: Any) -> Floats:
    """Return the regret of each seed (a row) in each round, with `Logistic()` and `options`."""
    found = []
    for seed in range(seeds):
        problem = bandit(seed)
        policy = ulmc.ThompsonSampling(
            problem.means.shape[1], ulmc.Logistic(), seed=seed, **options
        )
        found.append(problem.regret(policy, seed))
    return np.array(found)


def beta_regret(means: ArrayLike, rounds: int, seeds: int) -> Floats:
    """Each seed's regret on `segmented`, with one Beta-Bernoulli Thompson sampler a segment."""
    rng, table, runs = np.random.default_rng(0), np.atleast_2d(means), np.arange(seeds)
    wins, losses = np.ones((2, seeds, *table.shape))
    total = np.zeros(seeds)
    for segment in rng.integers(len(table), size=(rounds, seeds)):
        arm = rng.beta(wins[runs, segment], losses[runs, segment]).argmax(axis=1)
        won = rng.random(seeds) < table[segment, arm]
        wins[runs, segment, arm] += won
        losses[runs, segment, arm] += ~won
        total += table.max(axis=1)[segment] - table[segment, arm]
    return total
