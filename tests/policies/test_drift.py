"""Following changes in the base rate and in the arms' levels, with no setting."""

import numpy as np
import pandas as pd
import pytest

import ulmc
from support.league import Problem

OWN_PRIOR = ulmc.Logistic(intercept_sd=2)


def after_a_jump(model, size=1, **settings):
    """Return the belief in a rate that was 0.2 for 6,000 rows, and then 0.6 for 1,000."""
    rng = np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(1, model, seed=0, **settings)
    clicks = rng.random(7000) < np.where(np.arange(7000) < 6000, 0.2, 0.6)
    for batch in clicks.reshape(-1, size):
        policy.update_many([0] * size, batch)
    return policy.summary().loc[0]


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    "model", [ulmc.Logistic(), ulmc.Poisson(), ulmc.Linear(), ulmc.Revenue()], ids=repr
)
def test_a_jump_is_followed(model, size):
    row = after_a_jump(model, size)
    assert 0.28 < row.low < 0.6 < row.high < 0.85


@pytest.mark.parametrize(
    ("model", "drift", "follows"),
    [(ulmc.Logistic(), False, False), (OWN_PRIOR, None, False), (OWN_PRIOR, True, True)],
)
def test_who_drifts(model, drift, follows):
    assert after_a_jump(model, drift=drift)["mean"] == pytest.approx(
        0.6 if follows else 0.257, abs=0.1
    )


def test_intervals_cover_a_level_that_wanders():
    def covers(seed):
        rng = np.random.default_rng(seed)
        levels = rng.normal(0, 0.02, (1500, 2)).cumsum(axis=0)
        policy = ulmc.ThompsonSampling(2, ulmc.Linear(), seed=0)
        for row, level in enumerate(levels):
            policy.update(row % 2, rng.normal(level[row % 2]))
        table = policy.summary()
        return (table.low < levels[-1]) & (levels[-1] < table.high)

    # 200 intervals: 95% has a standard error of 1.5 points. Without drift, a fifth cover.
    assert 0.9 < np.mean([covers(seed) for seed in range(100)]) < 0.998


def test_a_rising_base_rate_does_not_flatter_the_arm_that_is_played_late():
    def lift(**settings):
        rng = np.random.default_rng(0)
        policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0, **settings)
        for day in np.linspace(0, 1, 40):
            arms = (rng.random(1000) < 0.05 + 0.9 * day).astype(int)
            policy.update_many(arms, rng.random(1000) < 0.1 + 0.2 * day)
        return policy.summary(control=0).loc[1]

    assert lift().lift_low < 0 < lift().lift_high < 0.04 < lift(drift=False).lift_low


def test_a_large_log_stays_known_when_updates_follow():
    rng = np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0)
    policy.update_many([0, 1] * 50_000, rng.random(100_000) < 0.05)
    before = policy.summary().eval("high - low")
    for row in range(100):
        policy.update(row % 2, rng.random() < 0.05)
    assert (policy.summary().eval("high - low") < 2 * before).all()


def test_quick_reversals_are_followed():
    rates = np.where((np.arange(6000) // 60 % 2)[:, None] == [0, 1], 0.95, 0.05)
    problem = Problem(ulmc.Logistic(), rates, np.random.default_rng(0).binomial(1, rates))
    assert problem.score(0) < 0.3 < 0.8 < problem.score(0, drift=False)


def test_a_shared_policy_follows_the_base_rate():
    rng = np.random.default_rng(0)
    policy = ulmc.SharedThompsonSampling(ulmc.Linear(), seed=0)
    for row, x in enumerate(rng.normal(size=3000)):
        policy.update([x], rng.normal(x + 3 * (row > 2500)))
    assert policy.expected_rewards([[0], [1]]) == pytest.approx({0: 3, 1: 4}, abs=0.4)


def test_fit_follows_drift_only_by_a_time_column():
    rng = np.random.default_rng(0)
    days = rng.integers(100, size=20_000)
    log = pd.DataFrame({"arm": 0, "click": rng.random(20_000) < np.where(days < 85, 0.2, 0.6)})
    log["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D")
    timed = ulmc.fit(log, arm="arm", reward="click", time="day")
    untimed = ulmc.fit(log.sort_values("day").drop(columns="day"), arm="arm", reward="click")
    assert timed.expected_rewards()[0] == pytest.approx(0.6, abs=0.06)
    assert untimed.expected_rewards()[0] == pytest.approx(log.click.mean(), abs=1e-3)


@pytest.mark.parametrize("model", [ulmc.GaussianLocation(), ulmc.Linear(intercept=False)])
def test_drift_needs_an_intercept(model):
    with pytest.raises(ValueError, match="drift=True moves the intercept"):
        ulmc.ThompsonSampling(2, model, drift=True)
