"""A lone wild reward is set aside until another confirms it. A wild feature costs little."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ulmc
from support.policies import is_shared, update


def teach(policy, arms, rewards, size):
    for rows in np.arange(len(arms)).reshape(-1, size):
        policy.update_many(arms[rows], rewards[rows])
    return policy


@pytest.mark.parametrize("size", [1, 100, 20_000])
@pytest.mark.parametrize("model", [ulmc.Linear(), ulmc.Poisson(), ulmc.Revenue()], ids=repr)
def test_jackpots_count_widen_the_interval_and_are_named(model, size, caplog):
    rng = np.random.default_rng(0)
    arms = np.arange(20_000) % 2
    rewards = rng.poisson(1 + arms / 2).astype(float)
    rewards[2 * rng.choice(10_000, 6)] = 5000
    table = teach(ulmc.ThompsonSampling(2, model, seed=0), arms, rewards, size).summary()
    assert table.low[0] < rewards[::2].mean() < table.high[0]
    assert table["mean"][0] == pytest.approx(rewards[::2].mean(), rel=0.3)
    assert table.high[0] - table.low[0] > 2
    assert table.low[1] < 1.5 < table.high[1] < 2.5
    assert "the reward 5,000 lies far" in caplog.text


@pytest.mark.parametrize("size", [1, 501])
@pytest.mark.parametrize("place", [12, 500])
def test_a_lone_wild_reward_is_set_aside_and_named(place, size, caplog):
    rewards = np.random.default_rng(0).normal(size=501)
    others = np.delete(rewards, place)
    rewards[place] = 99_999
    policy = teach(ulmc.ThompsonSampling(1, ulmc.Linear()), np.zeros(501, int), rewards, size)
    row = policy.summary()
    assert row["mean"][0] == pytest.approx(others.mean(), abs=0.03)
    assert row.observations[0] == 500
    assert caplog.text.count("99,999") == caplog.text.count("set aside") == 1


@pytest.mark.parametrize("places", [[0], [12, 100], [12, 500]])
def test_a_first_or_confirmed_huge_reward_counts_and_is_no_drift(places):
    rewards = np.random.default_rng(0).normal(size=501)
    rewards[places] = 99_999
    row = teach(ulmc.ThompsonSampling(1, ulmc.Linear()), np.zeros(501, int), rewards, 1).summary()
    assert row.low[0] < 0 < rewards.mean() < row.high[0]
    assert row["mean"][0] == pytest.approx(rewards.mean(), rel=0.25)
    assert row.observations[0] == 501


@pytest.mark.parametrize("size", [1, 500])
@pytest.mark.parametrize(("second", "counted"), [(-4000, 498), (400, 498), (2000, 500)])
def test_only_a_like_reward_confirms_a_wild_one(second, counted, size):
    rewards = np.random.default_rng(0).normal(size=500)
    rewards[[100, 300]] = 4000, second
    policy = teach(ulmc.ThompsonSampling(1, ulmc.Linear()), np.zeros(500, int), rewards, size)
    assert policy.summary().observations[0] == pytest.approx(counted)


def test_an_ordinary_large_reward_does_not_release_a_typo():
    rewards = np.random.default_rng(0).uniform(0, 100, 500)
    rewards[[100, 300]] = 4000, 400
    policy = teach(ulmc.ThompsonSampling(1, ulmc.Linear()), np.zeros(500, int), rewards, 1)
    assert policy.summary()["mean"][0] == pytest.approx(np.delete(rewards, 100).mean(), rel=0.03)


def test_a_typo_wins_no_tries_for_an_arm_that_is_well_known():
    rewards = np.random.default_rng(0).normal([4, 2] * 2000)
    rewards[1001] = 4444
    policy = ulmc.ThompsonSampling(2, ulmc.Linear(), seed=0)
    policy.update_many([0, 1] * 2000, rewards)
    assert policy.probabilities()[1] < 0.001


def test_a_reward_that_is_set_aside_survives_saving_with_its_context(make):
    rng = np.random.default_rng(0)
    policy = make(ulmc.Linear(), drift=False)
    for city in ["Oslo", "Lima"] * 100:
        update(policy, {"city": city}, rng.normal())
    update(policy, {"city": "Oslo"}, 5000)
    policy = pickle.loads(pickle.dumps(policy))
    update(policy, {"city": "Oslo"}, 7000)
    asked = [{"city": "Oslo"}] if is_shared(policy) else {"city": "Oslo"}
    assert policy.summary(asked).observations.iloc[0] == pytest.approx(202)
    assert policy.summary(asked)["mean"].iloc[0] == pytest.approx(12_000 / 102, rel=0.5)


def test_fit_names_a_reward_that_it_sets_aside(caplog):
    log = pd.DataFrame({"arm": "a", "stars": np.r_[np.arange(500) % 5 + 1, 4444]})
    policy = ulmc.fit(log, arm="arm", reward="stars", model="linear")
    assert policy.expected_rewards()["a"] == pytest.approx(3, abs=0.01)
    assert caplog.text.count("the reward 4,444 lies far") == 1


@pytest.mark.parametrize(("model", "chance"), [(ulmc.Revenue(), 0.05), (ulmc.Linear(), 0.025)])
def test_an_arm_that_rarely_pays_a_prize_is_found(model, chance):
    def last_share(seed):
        rng = np.random.default_rng(seed)
        policy, played = ulmc.ThompsonSampling(2, model, seed=seed), []
        for _ in range(8000):
            played.append(arm := policy.decide().arm)
            policy.update(arm, 2 / chance * (rng.random() < chance) if arm else 1.0)
        return np.mean(played[-1000:])

    # Some seventy tries miss the rarer prize in one run of six.
    assert sum(last_share(seed) > 0.5 for seed in range(10)) >= 6


def test_an_arm_that_never_pays_costs_few_tries():
    policy, tries = ulmc.ThompsonSampling(2, ulmc.Linear(), seed=0), 0
    for _ in range(8000):
        arm = policy.decide().arm
        policy.update(arm, 1 - arm)
        tries += arm
    assert tries < 90


def test_huge_rewards_are_no_drift_under_a_likelihood_of_one_s_own():
    counts = ulmc.CustomModel(
        lambda eta, y: y * eta - np.exp(eta), lambda eta, y: y - np.exp(eta), mean=np.exp
    )
    rewards = np.random.default_rng(0).poisson(3, 300).astype(float)
    rewards[[100, 101]] = 1e6
    policy = teach(ulmc.ThompsonSampling(1, counts), np.zeros(300, int), rewards, 1)
    assert policy.expected_rewards()[0] == pytest.approx(rewards.mean(), rel=0.3)


@pytest.mark.parametrize("huge", [9e6, -9e6])
def test_a_huge_order_or_refund_among_equal_ones_is_named(huge, caplog):
    rewards = np.r_[np.tile([0, 0, 9, 0, 0, 0, 9, 0, 0, -9], 40), huge]
    teach(ulmc.ThompsonSampling(1, ulmc.Revenue()), np.zeros(401, int), rewards, 1)
    assert f"the reward {huge:,.0f} lies far" in caplog.text


def test_a_wild_value_of_a_rare_flag_costs_little():
    rng, policy = np.random.default_rng(0), ulmc.ThompsonSampling(1, ulmc.Linear(), seed=0)
    for row in range(4000):
        flag = float(row % 50 == 20)
        policy.update(0, rng.normal(2 * flag), [1e6 if row == 200 else flag])
    assert policy.expected_rewards([1.0])[0] == pytest.approx(2, abs=0.4)


def test_ordinary_rewards_get_no_notice(caplog):
    rng = np.random.default_rng(0)
    orders = rng.binomial(1, 0.05, 20_000) * rng.lognormal(3, 0.8, 20_000)
    for model, rewards in ((ulmc.Revenue(), orders), (ulmc.Linear(), rng.standard_t(5, 20_000))):
        teach(ulmc.ThompsonSampling(1, model), np.zeros(20_000, int), rewards, 1)
    assert caplog.text == ""


def test_a_huge_reward_means_the_same_however_the_arms_are_listed():
    models, rewards = {0: ulmc.Linear(noise_sd=1), 1: ulmc.Linear()}, np.zeros(2000)
    rewards += np.random.default_rng(0).normal(size=2000)
    rewards[[1001, 1003]] = 50_000
    first, second = (
        teach(
            ulmc.ThompsonSampling(order, models), np.arange(2000) % 2, rewards, 1
        ).expected_rewards()
        for order in ([0, 1], [1, 0])
    )
    assert first == pytest.approx(second, abs=1e-3)
    assert first[1] == pytest.approx(100, rel=0.2)


@pytest.mark.parametrize("typo", [99_999, 1e30])
@pytest.mark.parametrize("rows", [[0], [2000, 3000, 4000]])
@pytest.mark.parametrize("by_rows", [False, True])
def test_a_sentinel_costs_little_and_is_named(by_rows, rows, typo, caplog):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.uniform(18, 80, 5000), "arm": 0})
    log["click"] = rng.random(5000) < log.age / 100
    log.loc[rows, ["age", "click"]] = typo, False
    policy = ulmc.fit(log, arm="arm", reward="click")
    assert f"row {rows[0]}: column 'age'" in caplog.text
    if by_rows:
        policy = ulmc.ThompsonSampling(1, ulmc.Logistic())
        for age, _, click in log.itertuples(index=False):
            policy.update(0, click, {"age": age})
    means = [policy.expected_rewards({"age": age})[0] for age in (20, 75)]
    assert means == pytest.approx([0.2, 0.75], abs=0.04)
    assert policy.summary({"age": 20}).observations[0] == pytest.approx(5000)


def test_a_line_stays_straight_along_a_log_normal_feature():
    rng = np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(1, ulmc.Linear(), seed=0)
    for x in rng.lognormal(0, 1.5, 3000):
        policy.update(0, rng.normal(2 * x), [x])
    assert policy.expected_rewards([300.0])[0] == pytest.approx(600, rel=0.01)


def test_far_values_that_keep_coming_are_learned():
    rng = np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(1, ulmc.Logistic(), seed=0)
    for row in range(8000):
        is_far = row > 1000 and row % 100 == 0
        policy.update(0, rng.random() < (0.9 if is_far else 0.1), [rng.normal() + 1000 * is_far])
    assert policy.expected_rewards([1000.0])[0] > 0.7


def test_a_batch_that_overflows_halfway_changes_nothing():
    model = ulmc.Linear(prior_sd=1e50, noise_sd=1e-50, intercept=False)
    policy = ulmc.ThompsonSampling(1, model, seed=0)
    policy.update_many([0] * 40, [1] * 40, [[1.0, 0.0]] * 40)
    before = pickle.dumps(policy)
    with pytest.raises(ValueError, match=r"row 1.*overflows"):
        policy.update_many([0, 0], [5, 5], [[1, 0], [0, 1e50]], weights=[1, 1e50])
    assert pickle.dumps(policy) == before


def test_an_overflow_in_a_late_part_of_the_model_changes_nothing():
    policy = ulmc.ThompsonSampling(1, ulmc.Revenue(), half_life=3, seed=0)
    policy.update_many([0] * 3, [1.5, 2.5, 1.5], [[1, 0], [0, 1], [1, 1]])
    policy.update(0, 1e-49, [1, 1e49], weight=1e49)
    before = pickle.dumps(policy)
    # The chance of an order takes this row, and then the amount overflows.
    with pytest.raises(ValueError, match="overflows"):
        policy.update(0, 1e49, [1e40, 1e40], weight=1e49)
    assert pickle.dumps(policy) == before
