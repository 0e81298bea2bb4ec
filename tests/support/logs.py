"""Simulated click logs in which every policy's true value is known."""

import numpy as np
import pandas as pd

ROLES = {"arm": "arm", "reward": "click", "propensity": "p"}
ARMS = ["a", "b", "c"]
SEGMENTS = ["north", "south"]
# A row for each segment, which are equally common, and a column for each arm.
RATES = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
LOGGING = np.array([[0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])


def click_log(rows, seed, rates=RATES, logging=LOGGING):
    rng = np.random.default_rng(seed)
    segments = rng.integers(2, size=rows)
    arms = (rng.random((rows, 1)) > logging[segments].cumsum(axis=1)).sum(axis=1)
    return pd.DataFrame(
        {
            "segment": np.array(SEGMENTS)[segments],
            "arm": np.array(ARMS)[arms],
            "click": (rng.random(rows) < rates[segments, arms]).astype(int),
            "p": logging[segments, arms],
        }
    )


def daily_totals(log, days):
    """Return a row for each day, segment and arm, with its mean reward and its count `n`."""
    groups = log.groupby([np.arange(len(log)) % days, "segment", "arm", "p"]).click
    return groups.agg(click="mean", n="size").droplevel(0).reset_index()


def with_noise(log, seed=0):
    """Add a feature that makes every row distinct."""
    return log.assign(noise=np.random.default_rng(seed).normal(size=len(log)))


def true_value(policy, rates=RATES):
    chances = [policy.probabilities({"segment": segment}) for segment in SEGMENTS]
    return (rates * [[row[arm] for arm in ARMS] for row in chances]).sum(axis=1).mean()
