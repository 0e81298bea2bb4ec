"""Rewards that are mostly zero, and otherwise amounts."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ulmc
from support import raw
from ulmc.cli import main
from ulmc.policies.base import engine_of
from ulmc.policies.saving import state
from ulmc.tables.rewards import infer_model


def orders(rng, chances, sizes):
    return rng.binomial(1, chances) * rng.gamma(2, np.divide(sizes, 2), np.shape(chances))


def test_a_dear_price_that_seldom_sells_can_be_the_best(tmp_path, capsys):
    log = pd.DataFrame({"price": [4] * 3000 + [450] * 3000, "paid": 0})
    log.loc[:299, "paid"], log.loc[3000:3008, "paid"] = 4, 450
    policy = ulmc.fit(log, arm="price", reward="paid")
    table = policy.summary()
    assert policy.model == ulmc.Revenue()
    assert [*table["mean"]] == pytest.approx([0.4, 1.35], rel=0.1)
    assert table.p_best[450] > 0.95
    log.to_csv(tmp_path / "log.csv", index=False)
    flags = ["--arm", "price", "--reward", "paid", "--model", "revenue", "--out", f"{tmp_path}/p"]
    assert main(["fit", str(tmp_path / "log.csv"), *flags]) == 0
    assert ulmc.load(tmp_path / "p").expected_rewards() == policy.expected_rewards()


@pytest.mark.parametrize(
    ("rewards", "model"),
    [
        ([0] * 90 + [19.99, 5.5] * 5, ulmc.Revenue()),
        ([0] * 90 + [1999, 550] * 5 + [-550], ulmc.Revenue()),
        ([0] * 90 + [5] * 10, ulmc.Revenue()),
        ([0] * 80 + [1] * 15 + [2] * 5, ulmc.Poisson()),
        ([0] * 90 + [-3.5, 3.5] * 5, ulmc.Linear()),
        ([0] * 10 + [19.99, 5.5] * 20, ulmc.Linear()),
    ],
)
def test_which_rewards_are_revenue(rewards, model):
    assert infer_model(rewards) == model


@pytest.mark.parametrize("refunded", [0, 0.3, 1])
def test_intervals_cover_the_mean_net_of_refunds(refunded):
    def covers(seed):
        rng, arms = np.random.default_rng(seed), np.arange(3000) % 3
        chances, sizes = expit(rng.normal(-2.5, 0.4, 3)), rng.lognormal(3, 0.3, 3)
        paid = orders(rng, chances[arms], sizes[arms]) * np.where(
            rng.random(3000) < refunded, -1, 1
        )
        policy = ulmc.ThompsonSampling(3, ulmc.Revenue(), seed=0)
        policy.update_many(arms, paid)
        table, truth = policy.summary(), chances * sizes * (1 - 2 * refunded)
        return (table.low < truth) & (truth < table.high)

    # 300 intervals: 95% has a standard error of 1.3 points.
    assert 0.91 < np.mean([covers(seed) for seed in range(100)]) < 0.99


def test_an_arm_that_refunds_more_than_it_sells_loses():
    policy = ulmc.ThompsonSampling(2, ulmc.Revenue(), seed=0)
    policy.update_many([0, 1] * 1000, ([0, 0] * 8 + [10, 50, 0, -70]) * 100)
    assert policy.expected_rewards() == pytest.approx({0: 1, 1: -2}, abs=0.1)
    assert policy.probabilities()[0] > 0.99


def test_refunds_depend_on_the_features():
    rng, items = np.random.default_rng(0), np.eye(2)
    rows = rng.integers(2, size=10_000)
    paid = orders(rng, np.where(rows == 0, 0.2, 0.12), 50) - 50 * rng.binomial(
        1, 0.16 * (rows == 0)
    )
    policy = ulmc.SharedThompsonSampling(ulmc.Revenue(), seed=0)
    policy.update_many(items[rows], paid)
    assert policy.expected_rewards(items) == pytest.approx({0: 2, 1: 6}, abs=1.2)


def test_means_over_several_visitors_are_not_taken_for_orders():
    log = pd.DataFrame({"arm": [0, 1] * 50, "paid": [0, 0, 0, 2.5] * 25, "visitors": 20})
    assert ulmc.fit(log, arm="arm", reward="paid", weight="visitors").model == ulmc.Linear()


def test_shared_candidates_differ_in_their_orders_sizes():
    rng, items = np.random.default_rng(0), [{"id": "pin"}, {"id": "sofa"}]
    policy = ulmc.SharedThompsonSampling(ulmc.Revenue(), seed=0)
    for _ in range(4000):
        row = policy.decide(items).arm
        policy.update(items[row], orders(rng, [0.3, 0.05][row], [2, 60][row]))
    table = policy.summary(items)
    assert table.low[1] < 3 < table.high[1]
    assert policy.probabilities(items)[1] > 0.95


@pytest.mark.parametrize("model", [ulmc.Revenue(), ulmc.Network(ulmc.Revenue())], ids=repr)
@pytest.mark.parametrize("kind", ["level", "words"])
def test_it_learns_raw_features_and_a_copy_goes_on_exactly(model, kind):
    policy = ulmc.ThompsonSampling(2, model, half_life=400, seed=0)
    assert np.mean(raw.play(policy, kind, 800)[-200:]) > 0.85
    twin = copy.deepcopy(policy)
    assert raw.play(twin, kind, 100, seed=1) == raw.play(policy, kind, 100, seed=1)
    np.testing.assert_equal(state(engine_of(twin)), state(engine_of(policy)))


def test_its_coefficients_are_those_of_the_chance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    paid = orders(rng, expit(X[:, 0] - 2), 30)
    revenue, chance = (
        ulmc.sample(model(prior_sd=2, intercept_sd=3), X, y, seed=0).summary()
        for model, y in ((ulmc.Revenue, paid), (ulmc.Logistic, paid > 0))
    )
    assert [*revenue["mean"]] == pytest.approx([*chance["mean"]], abs=0.01)


def test_before_the_first_order_a_large_number_promises_no_large_amount():
    candidates = [{"price": float(price)} for price in range(10, 41, 5)]
    policy = ulmc.SharedThompsonSampling(ulmc.Revenue(), seed=0)
    for _ in range(30):
        policy.update(candidates[-1], 0)
    # Thirty refusals of the highest price are a reason to try the others.
    assert np.mean([policy.decide(candidates).arm == 6 for _ in range(200)]) < 0.5
    means = policy.summary(candidates)["mean"]
    assert means.max() < 10 * means.min()


def late_share_of_the_top_price(prices, chances, seed):
    rng, candidates = np.random.default_rng(seed), [{"price": price} for price in prices]
    policy, offers = ulmc.SharedThompsonSampling(ulmc.Revenue(), seed=seed), []
    for _ in range(6000):
        offers.append(row := policy.decide(candidates).arm)
        policy.update(candidates[row], prices[row] * (rng.random() < chances[row]))
    assert policy.summary(candidates)["mean"].max() < 30
    return np.mean(np.array(offers[3000:]) == len(prices) - 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_high_price_is_given_up_if_it_never_sells_and_found_if_it_does(seed):
    chances = [0.21, 0.15, 0.08, 0.011, 0]
    assert late_share_of_the_top_price([5, 10, 20, 50, 200], chances, seed) < 0.3
    assert late_share_of_the_top_price([1, 2, 1000], [0.5, 0.2, 0.01], seed) > 0.8
