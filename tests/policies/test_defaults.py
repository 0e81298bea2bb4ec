"""The defaults on rewards that are not the textbook's. bench/defaults.py has the full sizes."""

import numpy as np
import pandas as pd
import pytest

import ulmc
from support import scenarios


# Each limit lies well between today's ratio and that of a fixed prior and a trusted variance.
@pytest.mark.parametrize(
    ("scenario", "limit"),
    [
        (scenarios.idle_features, 2),
        (scenarios.revenue, 3),
        (scenarios.bursty_counts, 0.22),
        (scenarios.wild_rows, 0.03),
        (scenarios.wheel, 0.08),
        (scenarios.narrow_wheel, 0.5),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_regret_stays_near_the_baseline_s(scenario, limit):
    games = [scenario(np.random.default_rng(seed)) for seed in range(8)]
    baseline = scenarios.LIMITS[scenario][0]
    ours, theirs = np.sum([(g.ours(s), baseline(g, s)) for s, g in enumerate(games)], axis=0)
    assert ours < limit * theirs


@pytest.mark.parametrize("alike", [0, 0.8])
def test_a_new_arm_gets_a_fair_share(alike):
    assert 0.05 < scenarios.share_of_a_new_arm(0, alike) < 0.5


def test_a_new_arm_that_is_the_best_is_found():
    policy, game = scenarios.joined(0, 0.8, boost=0.7)
    assert game.regret(policy) < game.random(0) / 2


@pytest.mark.parametrize("effect", [0, 0.3])
def test_features_do_no_harm_among_many_arms_with_few_rows(effect):
    ours, means = scenarios.held_out_losses(0, effect)
    assert ours < means - effect / 10


def test_intervals_cover_bursty_counts():
    # 150 intervals: 95% less three standard errors. A Poisson's own cover about half.
    assert np.mean([scenarios.covered(scenarios.bursty_counts, seed) for seed in range(30)]) > 0.89


def test_one_real_feature_among_idle_ones_is_kept():
    rng = np.random.default_rng(0)
    X, arms = (
        np.c_[rng.random(10_000) < 0.05, rng.normal(size=(10_000, 25))],
        rng.integers(3, size=10_000),
    )
    policy = ulmc.ThompsonSampling(3, ulmc.Logistic(), seed=0)
    policy.update_many(arms, rng.random(10_000) < 0.1 + 0.2 * X[:, 0] * (arms == 1), X)
    row = policy.summary(np.eye(26)[0]).loc[1]
    assert row.low < 0.3 < row.high


@pytest.mark.parametrize("typos", [[0], [12], [500, 900]])
def test_wild_rewards_do_little_wherever_they_come(typos):
    rewards, policy = (
        np.random.default_rng(0).normal(size=3000),
        ulmc.ThompsonSampling(1, ulmc.Linear()),
    )
    rewards[typos] = 99_999
    for reward in rewards:
        policy.update(0, reward)
    assert policy.expected_rewards()[0] == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("rows", [[0], [2000, 3000, 4000]])
@pytest.mark.parametrize("by_rows", [False, True])
def test_a_sentinel_costs_little_and_is_named(by_rows, rows, caplog):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.uniform(18, 80, 5000), "arm": 0})
    log["click"] = rng.random(5000) < log.age / 100
    log.loc[rows, ["age", "click"]] = 99_999, False
    policy = ulmc.fit(log, arm="arm", reward="click")
    assert f"row {rows[0]}: column 'age'" in caplog.text
    if by_rows:
        policy = ulmc.ThompsonSampling(1, ulmc.Logistic())
        for age, _, click in log.itertuples(index=False):
            policy.update(0, click, {"age": age})
    means = [policy.expected_rewards({"age": age})[0] for age in (20, 75)]
    assert means == pytest.approx([0.2, 0.75], abs=0.04)
    assert policy.summary({"age": 20}).observations[0] == pytest.approx(5000)


def test_a_large_reward_counts_once_it_recurs():
    policy = ulmc.ThompsonSampling(1, ulmc.Linear())
    policy.update_many([0] * 300, np.arange(300) % 2)
    means = []
    for _ in range(2):
        policy.update(0, 10_000)
        means.append(policy.expected_rewards()[0])
    assert means == pytest.approx([0.5, 33.6], rel=0.1)


def test_explicit_priors_keep_the_plain_family():
    counts = np.r_[np.zeros(98), 3, 400]
    policy = ulmc.ThompsonSampling(1, ulmc.Poisson(intercept_sd=10), seed=0)
    for count in counts:
        policy.update(0, count)
    draws = policy.posterior(0).draws
    assert draws.mean() == pytest.approx(np.log(4.03), abs=0.01)
    assert draws.std() == pytest.approx(403**-0.5, rel=0.1)


def test_ratings_need_no_allowance_for_a_reward_not_yet_seen():
    def width(jitter):
        rng, policy = np.random.default_rng(0), ulmc.ThompsonSampling(2, ulmc.Linear(), seed=0)
        for arm, stars in ((0, [5, 5, 5, 4, 1] * 40), (1, [1, 2, 3] * 3), (0, [5, 4] * 50)):
            for rating in stars:
                policy.update(arm, rating + jitter * rng.random())
        return policy.summary().eval("high - low")[1]

    assert width(0) < 0.75 * width(0.01)
