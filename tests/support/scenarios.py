"""Rewards that are not the textbook's. A scenario makes a `Game` from a generator."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import ulmc


class Game(NamedTuple):
    model: Any
    expected: np.ndarray  # a row a round, and a column an arm
    paid: np.ndarray
    contexts: Any = None
    lag: int = 0  # decisions before a reward is known
    period: int = 1  # decisions between lessons

    def regret(self, policy):
        rounds, chosen, taught = len(self.paid), [], 0
        contexts = [None] * rounds if self.contexts is None else list(self.contexts)
        for now in range(1, rounds + 1):
            chosen.append(policy.select(contexts[now - 1]))
            while now % self.period == 0 and taught < now - self.lag:
                arm = chosen[taught]
                policy.update(arm, float(self.paid[taught, arm]), contexts[taught])
                taught += 1
        return (self.expected.max(axis=1) - self.expected[range(rounds), chosen]).sum()

    def ours(self, seed, **settings):
        return self.regret(
            ulmc.ThompsonSampling(self.paid.shape[1], self.model, seed=seed, **settings)
        )

    def textbook(self, seed):
        return self.ours(seed, explore=1)

    def beta(self, seed):
        return self.regret(Beta(self.paid.shape[1], seed))

    def random(self, seed):
        return (self.expected.max(axis=1) - self.expected.mean(axis=1)).sum()


class Beta:
    """Beta-Bernoulli Thompson sampling on whether an arm paid, blind to contexts."""

    def __init__(self, arms, seed):
        self.hits, self.misses, self.rng = np.ones(arms), np.ones(arms), np.random.default_rng(seed)

    def select(self, context):
        return np.argmax(self.rng.beta(self.hits, self.misses))

    def update(self, arm, reward, context):
        (self.hits if reward else self.misses)[arm] += 1


def _steady(rng, means, rounds):
    return np.broadcast_to(rng.permutation(means), (rounds, len(means)))


def _clicks(rng, rates, contexts=None):
    return Game(ulmc.Logistic(), rates, rng.binomial(1, rates), contexts)


def prompt(rng, rounds=12_000):
    contexts = rng.normal(size=(rounds, 8))
    return _clicks(
        rng, expit(contexts @ rng.normal(0, 0.25, (8, 5)) + rng.normal(-2, 0.5, 5)), contexts
    )


def delay(rng):
    return prompt(rng)._replace(lag=2000)


def batches(rng):
    return prompt(rng)._replace(period=3000)


def idle_features(rng, rounds=15_000, features=20):
    rates = _steady(rng, [0.1, 0.1, 0.11, 0.14], rounds)
    return _clicks(rng, rates, rng.normal(size=(rounds, features)))


def many_arms(rng):
    return _clicks(rng, _steady(rng, rng.beta(4, 76, 200), 15_000))


def starved(rng):
    return _clicks(rng, _steady(rng, [0.02, 0.02, 0.03, 0.03, 0.05], 15_000))._replace(period=100)


def revenue(rng, rounds=20_000):
    rates = _steady(rng, [0.02, 0.025, 0.04], rounds)
    baskets = rng.lognormal(np.log(50) - 0.5, 1, rates.shape)
    return Game(
        ulmc.Linear(), 50 * rates, rng.binomial(1, rates) * baskets, rng.normal(size=(rounds, 10))
    )


def bursty_counts(rng, rounds=5000):
    means = _steady(rng, [2, 2, 2, 2, 3], rounds)
    return Game(ulmc.Poisson(), means, rng.negative_binomial(0.3, 0.3 / (0.3 + means)))


def wild_rows(rng, rounds=6000):
    contexts = rng.normal(size=(rounds, 3))
    means = contexts @ rng.normal(size=(3, 3))
    paid = rng.normal(means)
    paid[rounds // 6] = 99_999
    contexts[rounds // 3, 0] = 1000
    return Game(ulmc.Linear(), means, paid, contexts)


def wheel(rng, rounds=2000, rim=0.5):
    """Riquelme, Tucker and Snoek (2018): on the rim, one arm for each quadrant pays 50."""
    points = np.sqrt(rng.random(rounds)) * np.exp(2j * np.pi * rng.random(rounds))
    means = np.ones((rounds, 5)) + [0.2, 0, 0, 0, 0]  # noqa: RUF005
    lucky = np.flatnonzero(abs(points) > rim)
    means[lucky, 1 + (points[lucky].real > 0) + 2 * (points[lucky].imag > 0)] = 50
    return Game(ulmc.Linear(), means, rng.normal(means, 0.01), np.c_[points.real, points.imag])


def narrow_wheel(rng):
    return wheel(rng, rim=0.95)


# Each with its baseline, and the most that its regret may be beside that one's.
LIMITS = {
    prompt: (Game.textbook, 0.85),
    delay: (Game.textbook, 1),
    batches: (Game.textbook, 1),
    idle_features: (Game.beta, 1.6),
    many_arms: (Game.beta, 0.6),
    starved: (Game.beta, 1.5),
    revenue: (Game.beta, 2),
    bursty_counts: (Game.random, 0.2),
    wild_rows: (Game.random, 0.02),
    wheel: (Game.random, 0.05),
    narrow_wheel: (Game.random, 0.2),
}


def covered(scenario, seed):
    """Return the share of the arms' intervals that hold their means, after 6,000 decisions."""
    game = scenario(np.random.default_rng(seed), 6000)
    policy = ulmc.ThompsonSampling(game.paid.shape[1], game.model, seed=seed)
    for paid in game.paid.reshape(3, 2000, -1):
        arms = [each.arm for each in policy.decide_many(2000, floor=0.3)]
        policy.update_many(arms, paid[range(2000), arms])
    table = policy.summary()
    return np.mean((table.low <= game.expected[0]) & (game.expected[0] <= table.high))


def joined(seed, alike, boost=0.0):
    """Return a policy trained on five arms of 32 features, and a sixth, and a game of all six."""
    rng = np.random.default_rng(seed)
    slopes = 0.12 * (
        alike**0.5 * rng.normal(size=(32, 1)) + (1 - alike) ** 0.5 * rng.normal(size=(32, 6))
    )
    contexts = rng.normal(size=(40_000, 32))
    game = _clicks(rng, expit(contexts @ slopes - 3.4 + boost * np.eye(6)[5]), contexts)
    policy = ulmc.ThompsonSampling(5, game.model, seed=seed)
    Game(game.model, *(part[:30_000] for part in game[1:4])).regret(policy)
    policy.add_arm(5)
    return policy, Game(game.model, *(part[30_000:] for part in game[1:4]))


def share_of_a_new_arm(seed, alike):
    policy, game = joined(seed, alike)
    return policy.select_many(game.contexts[:2000]).count(5) / 2000


def held_out_losses(seed, effect):
    """Return the log loss of `fit` on 200 arms of 30 rows, and that of each arm's smoothed mean."""
    rng = np.random.default_rng(seed)
    contexts, arms = rng.normal(size=(8000, 12)), rng.integers(200, size=8000)
    clicks = rng.binomial(
        1, expit(contexts[:, :4].sum(axis=1) * effect + rng.normal(-1, 0.5, 200)[arms])
    )
    log = pd.DataFrame(contexts).add_prefix("x").assign(arm=arms, click=clicks)
    policy = ulmc.fit(log[:6000], arm="arm", reward="click")
    ours = [policy.expected_rewards(contexts[row])[arms[row]] for row in range(6000, 8000)]
    hits, views = (np.bincount(arms[:6000], counted, 200) for counted in (clicks[:6000], None))
    means = ((hits + 2 * clicks[:6000].mean()) / (views + 2))[arms[6000:]]
    return [-np.log(np.where(clicks[6000:], p, 1 - np.array(p))).mean() for p in (ours, means)]
