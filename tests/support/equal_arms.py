"""A/B tests in which independent rows would be the wrong thing to assume."""

import numpy as np
import pandas as pd

import ulmc

OPTIONS = {"arm": "arm", "reward": "click", "propensity": 0.5}


def _log(is_new, **columns):
    return pd.DataFrame({"arm": np.where(is_new, "new", "old"), **columns})


def users(rng, lift):
    is_new, rates = rng.random(300) < 0.5, rng.beta(1, 4, 300)
    user = rng.permutation(np.repeat(np.arange(300), rng.geometric(0.1, 300)))
    clicks = rng.random(len(user)) < rates[user] + lift * is_new[user]
    return _log(is_new[user], user_id=[f"u{each}" for each in user], click=clicks), OPTIONS


def daily_totals(rng, lift):
    is_new, views = np.arange(28) % 2 == 1, rng.poisson(10_000, 28)
    clicks = rng.binomial(views, rng.beta(10, 190, 28) + lift / 4 * is_new)
    days = pd.date_range("2025-01-01", periods=14).repeat(2)
    return _log(is_new, day=days, views=views, click=clicks), OPTIONS | {"out_of": "views"}


def later_outcome(rng, lift):
    """The new page keeps visitors longer, which by itself changes nothing."""
    is_new, interest = rng.random(2000) < 0.5, rng.normal(size=2000)
    clicks = rng.random(2000) < 0.7 / (1 + np.exp(-interest)) + lift * is_new
    minutes = 10 + interest + 0.5 * is_new + rng.normal(0, 0.5, 2000)
    return _log(is_new, minutes=minutes, click=clicks), OPTIONS


KINDS = {kind.__name__: kind for kind in (users, daily_totals, later_outcome)}


def names_a_winner(kind, seed, lift):
    log, options = KINDS[kind](np.random.default_rng(seed), lift)
    return " earns " in ulmc.evaluate(log, **options).conclusions[-1]
