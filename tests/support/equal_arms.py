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


def events(rng, lift):
    """A row for each event. The new page logs more views a user, and at most one is a click."""
    is_new = rng.random(800) < 0.5
    user = np.repeat(np.arange(800), 1 + rng.poisson(0.6 + 1.6 * is_new))
    clicks = (np.diff(user, append=-1) != 0) & (rng.random(800) < 0.4 + 2 * lift * is_new)[user]
    log = _log(is_new[user], user_id=user, click=clicks)
    return log.sample(frac=1, random_state=rng), OPTIONS | {"unit": "user_id"}


def in_progress(rng, lift):
    """The new page's users pay within a day, and the old one's take up to a week."""
    is_new, day = rng.random(2000) < 0.5, rng.integers(14, size=2000)
    paid = day + np.where(is_new, rng.integers(2, size=2000), rng.integers(3, 8, 2000))
    has_paid = (rng.random(2000) < 0.5 + 2 * lift * is_new) & (paid < 14)
    dates = pd.date_range("2025-01-01", periods=21)
    log = _log(is_new, day=dates[day], click=dates[paid].where(has_paid))
    return log, OPTIONS | {"time": "day", "success": True}


def noisy_days(rng, lift, days=14, rows=6000):
    """Each arm's rate moves by a fifth from day to day."""
    is_new, day = rng.random(days * rows) < 0.5, np.arange(days).repeat(rows)
    rates = 0.1 * rng.normal(1, 0.2, (days, 2))[day, 1 * is_new] + lift / 2 * is_new
    return _log(is_new, day=day, click=rng.random(len(day)) < rates), OPTIONS | {"time": "day"}


def in_both_arms(rng, lift):
    """A third of the users come twice, and get their arm anew."""
    user = np.append(np.arange(1500), np.arange(500))
    is_new = rng.random(2000) < 0.5
    clicks = rng.random(2000) < rng.beta(1, 3, 1500)[user] + lift * is_new
    return _log(is_new, user_id=user, click=clicks), OPTIONS | {"unit": "user_id"}


KINDS = {kind.__name__: kind for kind in (users, daily_totals, later_outcome, events, in_progress)}
REPORTED = {kind.__name__: kind for kind in (events, in_progress, noisy_days, in_both_arms)}


def names_a_winner(kind, seed, lift):
    log, options = KINDS[kind](np.random.default_rng(seed), lift)
    return " earns " in ulmc.evaluate(log, **options).conclusions[-1]
