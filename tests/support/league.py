"""Bandit problems drawn at random, so that no default is judged by one scenario.

A seed picks a kind of reward, of features and of change. Any 60 seeds in a row hold each mix once.
"""

from collections import defaultdict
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
# When a reward is reported, given its round and whether it is a poor one. -1 is never.
FEEDBACK = {
    "at once": lambda now, poor: now,
    "all late": lambda now, poor: now + 150,
    "poor ones late": lambda now, poor: now + 150 * poor,
    "all nightly": lambda now, poor: now // 300 * 300 + 299,
    "poor ones nightly": lambda now, poor: now // 300 * 300 + 299 if poor else now,
    "some lost": lambda now, poor: now if now % 10 else -1,
}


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

    def score_under(self, feedback, seed, **settings):
        """Return the score when each reward is reported alone, as `FEEDBACK` says."""
        rounds, arms = self.means.shape
        policy, played = ulmc.ThompsonSampling(arms, self.model, seed=seed, **settings), []
        is_poor, late = self.paid <= np.median(self.paid), defaultdict(list)
        for now in range(rounds):
            played.append(arm := policy.decide(self.context(now)).arm)
            late[FEEDBACK[feedback](now, is_poor[now, arm])].append(now)
            for row in late.pop(now, ()):
                policy.update(played[row], self.paid[row, played[row]], self.context(row))
        return self.regret(played) / self.random_regret()

    def with_typo(self):
        """Return the problem with one early reward that is a thousand sds too high."""
        paid = self.paid.copy()
        paid[400] = np.round(paid.max() + 1000 * paid.std(), 6)
        return self._replace(paid=paid)

    def random_regret(self):
        return (self.means.max(axis=1) - self.means.mean(axis=1)).sum()

    def regret(self, played):
        return (self.means.max(axis=1) - self.means[range(len(played)), played]).sum()

    def score(self, seed, **settings):
        """Return the regret as a share of random play's."""
        return self.play(seed, **settings)[1] / self.random_regret()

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


def cost_of(feedback, twin, seeds, rounds=6000):
    """Return the typical score under some feedback, over that under its `twin`."""
    scores = [
        [draw(seed, rounds).score_under(each, seed) for seed in seeds] for each in (feedback, twin)
    ]
    return typical(scores[0]) / typical(scores[1])


def cost_of_a_typo(seeds, rounds=6000):
    """Return the same for a typo, on the problems whose rewards are not clicks."""
    problems = {seed: draw(seed, rounds) for seed in seeds if seed not in seeds_of("clicks", seeds)}
    clean = typical([problem.score(seed) for seed, problem in problems.items()])
    return typical([problem.with_typo().score(seed) for seed, problem in problems.items()]) / clean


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
