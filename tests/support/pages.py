"""Logs of slates whose clicks follow the position-based model."""

import numpy as np
import pandas as pd

ARMS = np.array(["star", "good", "fair", "poor", "dud"])
ATTENTION = np.array([1, 0.4, 0.2])
# A row for each city.
RATES = np.array([[0.4, 0.36, 0.33, 0.04, 0.02], [0.36, 0.3, 0.1, 0.3, 0.02]])
CITIES = np.array(["Oslo", "Lima"])
ROLES = {"arm": "arm", "reward": "click", "propensity": "p", "slate": "page", "slot": "slot"}
RANKERS = {
    "bad tail": [["star", "dud", "poor"], ["star", "dud", "fair"]],
    "steady": [["good", "star", "fair"], ["good", "star", "poor"]],
}


def make_log(pages, seed, skew=1.0):
    """The logging ranker favours other arms in each city, the more so the larger `skew` is."""
    rng = np.random.default_rng(seed)
    cities = rng.integers(2, size=pages)
    liking = np.exp(skew * np.array([[-1, 0, 1, 0.5, 0], [0.5, -1, 0, 0, 1]]))[cities]
    parts = []
    for slot, attention in enumerate(ATTENTION):
        chances = liking / liking.sum(axis=1, keepdims=True)
        arms = (chances.cumsum(axis=1) > rng.random((pages, 1))).argmax(axis=1)
        liking[np.arange(pages), arms] = 0
        columns = {"page": np.arange(pages), "slot": slot, "city": CITIES[cities]}
        columns |= {"arm": ARMS[arms], "p": chances[np.arange(pages), arms]}
        clicks = rng.random(pages) < attention * RATES[cities, arms]
        parts.append(pd.DataFrame(columns | {"click": clicks.astype(int)}))
    return pd.concat(parts).sort_values(["page", "slot"], ignore_index=True)


def rule(name):
    return lambda pages: [RANKERS[name][city == "Lima"] for city in pages.city]


def truth(name):
    rates = pd.DataFrame(RATES, columns=ARMS)
    return np.mean([rates.loc[city, arms] @ ATTENTION for city, arms in enumerate(RANKERS[name])])
