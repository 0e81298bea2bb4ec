"""What the default model believes does not depend on how the same data are written."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ulmc
from support.league import REWARDS

ROWS, ARMS = 1500, 4
ASKED = np.array([0.5, -1.0, 0.3])
each_family = pytest.mark.parametrize("kind", REWARDS)


def log(kind, rows=ROWS):
    rng = np.random.default_rng(0)
    X, arms = rng.normal(size=(rows, 3)), rng.integers(ARMS, size=rows)
    eta = 0.6 * X[:, 0] + 0.3 * X[:, 1] * (arms == 1) + arms / 4 - 1.5
    clicks = rng.binomial(1, expit(eta)).astype(float)
    rewards = {
        "clicks": clicks,
        "counts": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)).astype(float),
        "measurements": rng.normal(eta),
        "revenue": clicks * rng.lognormal(3, 0.7, rows),
    }
    return arms, rewards[kind], X


def believed(kind, arms, rewards, X, asked=ASKED, labels=range(ARMS), **columns):
    policy = ulmc.ThompsonSampling(labels, REWARDS[kind], seed=0)
    policy.update_many(arms, rewards, X, **columns)
    return policy.expected_rewards(asked)


@each_family
def test_the_order_of_the_arms(kind):
    reordered = believed(kind, *log(kind), labels=[2, 0, 3, 1])
    assert reordered == pytest.approx(believed(kind, *log(kind)), rel=1e-3)


@each_family
def test_the_order_of_the_columns(kind):
    arms, rewards, X = log(kind)
    reordered = believed(kind, arms, rewards, X[:, ::-1], ASKED[::-1])
    assert reordered == pytest.approx(believed(kind, arms, rewards, X), rel=1e-3)


@each_family
@pytest.mark.parametrize("words", [False, True])
@pytest.mark.parametrize("earlier", [0, 1400])
def test_the_order_of_a_batch_s_rows(kind, words, earlier):
    arms, rewards, X = log(kind)
    contexts = np.array([{"x": x, "tags": ["up" if y > 0 else "down"]} for x, y, _ in X])
    contexts = contexts if words else X

    def after(order):
        policy = ulmc.ThompsonSampling(ARMS, REWARDS[kind], seed=0)
        for rows in (np.arange(earlier), order):
            policy.update_many(arms[rows], rewards[rows], list(contexts[rows]))
        return policy.expected_rewards(contexts[0])

    rows = np.arange(earlier, ROWS)
    for key in (arms, rewards):
        assert after(rows[np.argsort(key[rows])]) == pytest.approx(after(rows), rel=1e-12)


@pytest.mark.parametrize("rows", [ROWS, 140_000])
def test_the_order_of_a_log(rows):
    arms, rewards, X = log("clicks", rows)
    frame = pd.DataFrame({"arm": arms, "click": rewards, "x": X[:, 0]})
    shuffled, by_arm, by_reward = (
        ulmc.fit(table, arm="arm", reward="click").expected_rewards({"x": 1})
        for table in (frame, frame.sort_values("arm"), frame.sort_values("click"))
    )
    assert by_arm == pytest.approx(shuffled, rel=2e-3)
    assert by_reward == pytest.approx(shuffled, rel=2e-3)


@pytest.mark.parametrize("kind", ["clicks", "measurements"])
def test_minimizing_the_opposite_is_the_mirror_image(kind):
    arms, rewards, X = log(kind, 6000)
    frame, context = pd.DataFrame({"arm": arms, "x": X[:, 0], "y": X[:, 2]}), {"x": 0, "y": 1}
    gains = ulmc.fit(frame.assign(r=rewards), arm="arm", reward="r")
    losses = ulmc.fit(frame.assign(r=1 - rewards), arm="arm", reward="r", minimize=True)
    mirrored = {arm: 1 - mean for arm, mean in losses.expected_rewards(context).items()}
    assert mirrored == pytest.approx(gains.expected_rewards(context), abs=1e-4)
    assert losses.probabilities(context) == pytest.approx(gains.probabilities(context), abs=0.01)


@each_family
@pytest.mark.parametrize("size", [1, ROWS])
def test_the_units(kind, size):
    def after(scale, shift, price, base):
        arms, rewards, X = log(kind)
        policy = ulmc.ThompsonSampling(ARMS, REWARDS[kind], seed=0)
        for rows in np.arange(ROWS).reshape(-1, size):
            policy.update_many(arms[rows], base + price * rewards[rows], X[rows] * scale + shift)
        means = policy.expected_rewards(ASKED * scale + shift)
        return {arm: (mean - base) / price for arm, mean in means.items()}

    price = 1 if kind in ("clicks", "counts") else 1e-4
    rescaled = after([1e4, 1e-3, -7], [0, 1, 1e6], price, 30 * (kind == "measurements"))
    assert rescaled == pytest.approx(after(1, 0, 1, 0), rel=0.02)


@pytest.mark.parametrize("kind", ["clicks", "counts"])
def test_rows_against_one_total_an_arm(kind):
    rng = np.random.default_rng(0)
    arms = rng.integers(ARMS, size=20_000)
    rewards = rng.binomial(1, 0.05 + 0.01 * arms)
    views = np.bincount(arms)
    by_rows, by_totals = (ulmc.ThompsonSampling(ARMS, REWARDS[kind], seed=0) for _ in range(2))
    by_rows.update_many(arms, rewards)
    by_totals.update_many(range(ARMS), np.bincount(arms, rewards) / views, weights=views)
    pd.testing.assert_frame_equal(by_totals.summary(), by_rows.summary(), atol=1e-3, rtol=0.01)


def test_one_missing_value():
    def after(gap):
        arms, rewards, X = log("clicks")
        policy = ulmc.ThompsonSampling(ARMS, ulmc.Logistic(), seed=0)
        for row, values in enumerate(X):
            context = dict(zip("abc", values, strict=True))
            policy.update(arms[row], rewards[row], context | {"c": None} if row == gap else context)
        asked = [dict(zip("abc", values, strict=True)) for values in X[:200]]
        return np.mean([max(policy.probabilities(context).values()) for context in asked])

    assert after(700) == pytest.approx(after(None), abs=0.02)


def test_an_old_typo_is_not_the_scale_of_a_feature_that_stood_still():
    rng = np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(1, ulmc.Linear(), half_life=500, seed=0)
    values = np.concatenate([rng.normal(10, 1, 300), np.full(9000, 10), rng.normal(10, 1, 100)])
    rewards = values - 10 + rng.normal(0, 0.5, len(values))
    values[150] = 1000
    for value, reward in zip(values, rewards, strict=True):
        policy.update(0, reward, [value])
    slope = policy.expected_rewards([11])[0] - policy.expected_rewards([10])[0]
    # The last 100 rows give the slope a standard error of 0.05.
    assert slope == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1000, 1), (1e6, 1), (984, 1024)])
def test_a_shared_policy_tries_other_candidates_however_alike_their_numbers(offset, unit):
    # In the last case, the highest price is exactly 1, as if it were an indicator.
    prices = np.arange(10, 41, 5)
    candidates = [{"price": float(price + offset) / unit} for price in prices]
    chances = expit((20 - prices) / 4)
    profits = (prices - 8) * chances
    earned = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=seed)
        for _ in range(300):
            position = policy.decide(candidates, values=prices - 8).arm
            policy.update(candidates[position], rng.random() < chances[position])
            earned.append(profits[position])
    # The first choice is the highest price, and keeping to it would earn 4% of the best.
    assert np.mean(earned) > 0.8 * profits.max()
