"""Experiments that a policy allocates, and that are looked at every day."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import ulmc
from ulmc.logs.offers import Offers
from ulmc.logs.roles import Roles
from ulmc.logs.source import TableLog
from ulmc.reporting.experiment import read_experiment
from ulmc.reporting.reporting import _compare

DAYS, VISITORS = 30, 2000
DAY = np.arange(DAYS)
BASE_RATES = {
    "flat": np.full(DAYS, 0.05),
    "rising": np.linspace(0.04, 0.06, DAYS),
    "falling": np.linspace(0.06, 0.04, DAYS),
    "weekly": 0.05 + 0.015 * (DAY % 7 > 4),
}
ROLES = {"arm": "arm", "reward": "reward", "propensity": "p", "time": "day"}
# The rates of two arms for old visitors and for new ones. Over all of them, the second loses.
DISCOUNT = ((0.1, 0.03), (0.1, 0.25))
DISCOUNT_LIFT = -0.026


@dataclass(frozen=True)
class Design:
    """The last arm's rate is `factor` times the others'."""

    arms: int = 2
    base: str = "flat"
    floor: float = 0.3
    revenue: bool = False
    factor: float = 1.0
    segments: bool = False  # a feature triples the rate, and the policy starts with a wrong idea
    returning: bool = False  # half of a day's visitors came on the first, and keep their arm


def run(design, seed):
    """Return the whole log."""
    rng = np.random.default_rng(seed)
    model = ulmc.Revenue() if design.revenue else ulmc.Logistic()
    policy = ulmc.ThompsonSampling(design.arms, model, seed=seed)
    contexts = [[0.0], [1.0]] if design.segments else [None]
    if design.segments:
        rows = [[0.0], [0.0], [1.0], [1.0]]
        policy.update_many([0, 1, 0, 1], [0.1, 0.05, 0.05, 0.1], rows, weights=[300] * 4)
    days = []
    for day in DAY:
        chances = [[*policy.probabilities(x, floor=design.floor).values()] for x in contexts]
        segment = rng.integers(len(contexts), size=VISITORS)
        arm = (rng.random((VISITORS, 1)) > np.cumsum(chances, axis=1)[segment, :-1]).sum(axis=1)
        today = {
            "arm": arm,
            "p": np.array(chances)[segment, arm],
            "user_id": day * VISITORS + np.arange(VISITORS),
            "keenness": rng.gamma(0.5, 2, VISITORS) if design.returning else np.ones(VISITORS),
        }
        if design.returning and days:
            back = rng.permutation(VISITORS)[: VISITORS // 2]
            for name, column in today.items():
                column[: len(back)] = days[0][name][back]
        rate = BASE_RATES[design.base][day] * (1 + 2 * segment) * today["keenness"]
        rate *= np.where(arm == design.arms - 1, design.factor, 1)
        amounts = rng.lognormal(3, 1, VISITORS) if design.revenue else 1.0
        reward = (rng.random(VISITORS) < rate) * amounts
        days.append(today | {"reward": reward, "day": np.full(VISITORS, day)})
        _teach(policy, arm, segment if design.segments else None, reward)
    names = [*ROLES.values(), *["user_id"] * design.returning]
    return pd.DataFrame({name: np.concatenate([day[name] for day in days]) for name in names})


def personalised(seed, holdout=0.0, floor=None, days=DAYS, rates=DISCOUNT):
    """Return the log of a policy that learns each night whom to give which arm.

    A fifth of the visitors are new. The `holdout` gets arm 0, as in a service.
    """
    rng = np.random.default_rng(seed)
    policy = ulmc.ThompsonSampling(len(rates[0]), ulmc.Logistic(), seed=seed)
    parts = []
    for day in range(days):
        chances = np.array([[*policy.probabilities([x], floor=floor).values()] for x in (0.0, 1.0)])
        chances *= 1 - holdout
        chances[:, 0] += holdout
        new = (rng.random(VISITORS) < 0.2).astype(int)
        arm = (rng.random((VISITORS, 1)) > chances.cumsum(axis=1)[new, :-1]).sum(axis=1)
        reward = 1.0 * (rng.random(VISITORS) < np.array(rates)[new, arm])
        parts.append({"day": day, "new": new, "arm": arm, "p": chances[new, arm], "reward": reward})
        _teach(policy, arm, new, reward)
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def _teach(policy, arms, segments, rewards):
    """Equal rows go as one, which is far quicker."""
    keys = arms + 1j * rewards + (0 if segments is None else 100 * segments)
    _, rows, counts = np.unique(keys, return_index=True, return_counts=True)
    contexts = None if segments is None else segments[rows, None].astype(float)
    policy.update_many(arms[rows], rewards[rows], contexts, weights=counts)


def intervals(log):
    """Return each look's lift, low and high, for each arm but the control, in one pass.

    They are those of `report` on the rows so far, which may also withhold a verdict.
    """
    rows = read_experiment(
        TableLog(log, Roles(**ROLES, unit="user_id" if "user_id" in log else None))
    )
    found = _compare(rows, Offers(rows.arms, None, None, False), 0, 0.05)
    return np.array([lift.history[:, 1:] for lift in found.lifts.values()])


def names_a_winner(found):
    """Return whether some look has an arm above the control, or all the arms below it."""
    return bool((found[..., 1] > 0).any() or (found[..., 2] < 0).all(axis=0).any())


def true_lifts(design, log):
    """Return the lift up to each day of two arms, with the weights that the estimate has."""
    weights = (log.p * (1 - log.p)).groupby(log.day).sum().to_numpy()
    return (weights * BASE_RATES[design.base] * (design.factor - 1)).cumsum() / weights.cumsum()
