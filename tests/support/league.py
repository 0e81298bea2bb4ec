"""Bandit problems drawn at random, so that no default is judged by one scenario.

A seed picks a kind of reward, of features and of change. Any 60 seeds in a row hold each mix once.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

import ulmc

REWARDS = {
    "clicks": ulmc.Logistic(),
    "counts": ulmc.Poisson(),
    "measurements": ulmc.Linear(),
    "revenue": ulmc.Revenue(),
}
FEATURES = ("none", "useless", "shared", "own", "two of twenty")
CHANGES = ("steady", "season", "reversal")
MIXES = list(product(REWARDS, FEATURES, CHANGES))


class Problem(NamedTuple):
    model: Any
    means: np.ndarray  # a row a round, and a column an arm
    paid: np.ndarray
    contexts: Any = None
    batch: int = 1  # decisions between lessons

    def context(self, rows):
        return None if self.contexts is None else self.contexts[rows]

    def play(self, seed, **settings):
        """Return the policy, and its regret."""
        rounds, arms = self.means.shape
        policy, played = ulmc.ThompsonSampling(arms, self.model, seed=seed, **settings), []
        for rows in np.arange(rounds).reshape(-1, self.batch):
            chosen = [policy.decide(self.context(row)).arm for row in rows]
            if self.batch == 1:
                policy.update(chosen[0], self.paid[rows[0], chosen[0]], self.context(rows[0]))
            else:
                policy.update_many(chosen, self.paid[rows, chosen], self.context(rows))
            played += chosen
        return policy, self.regret(played)

    def regret(self, played):
        return (self.means.max(axis=1) - self.means[range(len(played)), played]).sum()

    def score(self, seed, **settings):
        """Return the regret as a share of random play's."""
        chance = (self.means.max(axis=1) - self.means.mean(axis=1)).sum()
        return self.play(seed, **settings)[1] / chance

    def coverage(self, seed):
        """Return the share of the last rounds' means that lie in `summary`'s intervals."""
        policy, inside = self.play(seed)[0], []
        for row in range(-3, 0):
            table = policy.summary(self.context(row))
            inside += [*((table.low <= self.means[row]) & (self.means[row] <= table.high))]
        return np.mean(inside)


def draw(seed, rounds=6000):
    rng = np.random.default_rng([seed, 1])
    reward, features, change = MIXES[seed % len(MIXES)]
    arms = int(rng.integers(2, 9))
    contexts, effects = _features(rng, features, rounds, arms)
    means, paid = _rewards(rng, reward, _levels(rng, change, rounds, arms) + effects)
    return Problem(REWARDS[reward], means, paid, contexts, int(rng.choice([1, 50])))


def seeds_of(kind, seeds):
    return [seed for seed in seeds if kind in MIXES[seed % len(MIXES)]]


def typical(scores):
    """Return a geometric mean that one lucky run cannot rule."""
    return np.exp(np.mean(np.log(np.add(scores, 0.01))))


def _features(rng, kind, rounds, arms):
    if kind == "none":
        return None, 0
    width = 20 if kind == "two of twenty" else int(rng.integers(2, 10))
    standard, slopes = rng.normal(size=(rounds, width)), np.zeros((width, arms))
    if kind == "shared":
        slopes += rng.normal(0, 0.8 / np.sqrt(width), (width, 1))
    elif kind != "useless":
        used = 2 if kind == "two of twenty" else width
        slopes[:used] = rng.normal(0, 0.7 / np.sqrt(used), (used, arms))
    return standard * rng.lognormal(0, 3, width) + rng.uniform(-50, 50, width), standard @ slopes


def _levels(rng, kind, rounds, arms):
    levels = np.tile(rng.normal(0, 0.45, arms), (rounds, 1))
    if kind == "season":
        levels += 0.6 * np.cos(np.arange(rounds) / rng.uniform(200, 1500))[:, None]
    if kind == "reversal":
        levels[int(rounds * rng.uniform(0.3, 0.6)) :] *= -1
    return levels


def _rewards(rng, kind, eta):
    if kind == "counts":
        means, shape = rng.uniform(0.5, 6) * np.exp(eta / 2), rng.choice([0.7, 3, 50])
        return means, rng.negative_binomial(shape, shape / (shape + means)).astype(float)
    if kind == "measurements":
        unit = rng.lognormal(0, 3)
        return 40 + unit * eta, 40 + unit * (eta + 1.5 * rng.standard_t(5, eta.shape))
    chances = expit(eta + rng.uniform(-3, -1))
    hits = rng.binomial(1, chances).astype(float)
    if kind == "clicks":
        return chances, hits
    baskets = rng.uniform(25, 45, eta.shape[1])
    return chances * baskets, hits * rng.gamma(1.2, baskets / 1.2, eta.shape)
