"""Values, costs, floors and slates."""

import copy
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from scipy.stats import norm

import ulmc
from support import parametric
from support.policies import ARMS, future, is_shared, question, repeated, separate, shared, trained


def amounts(policy, numbers):
    return numbers if is_shared(policy) else dict(zip(ARMS, numbers, strict=True))


def choices(policy):
    return [0, 1, 2] if is_shared(policy) else list(ARMS)


@pytest.mark.parametrize(
    "model", [ulmc.Logistic(), ulmc.Poisson(), ulmc.Linear(), parametric.gaussian(3)]
)
def test_every_call_maximises_value_times_reward_less_cost(make, model):
    policy, rng = trained(make(model, explore=0), 40), np.random.default_rng(0)
    for _ in range(20):
        asked, values, costs = question(policy, rng), rng.normal(size=3) * 5, rng.normal(size=3)
        worth = values * [*policy.expected_rewards(asked).values()] - costs
        order = [choices(policy)[index] for index in np.argsort(-worth)]
        terms = {"values": amounts(policy, values), "costs": amounts(policy, costs)}
        assert policy.rank(asked, **terms) == order
        assert policy.select(asked, eligible=order[1:], **terms) == order[1]
        assert policy.select_many([asked] * 2, **terms) == order[:1] * 2
        assert policy.decide_many([asked], floor=0, **terms) == [(order[0], 1)]
        assert policy.slate(asked, k=3, floor=0, **terms) == [(choice, 1) for choice in order]


@pytest.mark.parametrize("values", [(2, 1), (1, -3), (-1, -1), (0, 1)])
def test_probabilities_of_worth_match_the_closed_form(values):
    models = {0: ulmc.GaussianLocation(prior_mean=1), 1: ulmc.GaussianLocation(prior_sd=0.2)}
    policy = ulmc.ThompsonSampling(2, models, explore=1, seed=0)
    terms = {"values": dict(enumerate(values)), "costs": {0: 0.1}}
    exact = norm.cdf((values[0] - 0.1) / np.hypot(values[0], 0.2 * values[1]))
    assert policy.probabilities(floor=0, **terms)[0] == pytest.approx(exact, abs=0.01)
    assert policy.select_many(20_000, **terms).count(0) / 20_000 == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize("explore", [None, 1])
def test_probabilities_of_worth_are_how_often_select_chooses(make, explore):
    policy = trained(make(explore=explore), 30)
    asked = question(policy, np.random.default_rng(0))
    rewards = np.array([*policy.expected_rewards(asked).values()])
    terms = {"values": amounts(policy, 1 / rewards)}
    counts = Counter(policy.select(asked, **terms) for _ in range(20_000))
    found = {choice: counts[choice] / 20_000 for choice in choices(policy)}
    assert policy.probabilities(asked, **terms) == pytest.approx(found, abs=0.03)


def test_prices_are_labels_and_values(tmp_path):
    prices, rng = {4.99: 0.5, 9.99: 0.4, 19: 0.1}, np.random.default_rng(0)
    policy = ulmc.ThompsonSampling(np.array([4.99, 9.99]), ulmc.Logistic(), seed=0)
    policy.add_arm(19)
    values = {price: Decimal(str(price)) for price in prices}
    for _ in range(3000):
        price = policy.decide(values=values).arm
        policy.update(price, rng.random() < prices[price])
    policy.save(tmp_path / "policy")
    policy = ulmc.load(tmp_path / "policy")
    assert [*map(type, policy.arms)] == [float, float, int]
    assert policy.probabilities(values=values)[9.99] > 0.9
    with pytest.raises(ValueError, match="finite"):
        policy.add_arm(float("nan"))


def test_each_set_of_candidates_may_have_its_own_values():
    policy, candidates = trained(shared(explore=0)), np.ones((3, 3))
    assert policy.select_many([candidates, candidates[:2]], values=[[1, 1, 2], [2, 1]]) == [2, 0]


@pytest.mark.parametrize("floor", [0, 0.001, 0.3, 1])
def test_the_floor_is_spread_evenly_and_drawn_from(make, floor):
    policy = trained(make(), 300)
    asked = question(policy, np.random.default_rng(0)) * 3
    bare = policy.probabilities(asked, floor=0)
    chances = policy.probabilities(asked, floor=floor)
    assert chances == pytest.approx({arm: p * (1 - floor) + floor / 3 for arm, p in bare.items()})
    counts = Counter(repeated(policy, lambda: policy.decide_many([asked], floor=floor)[0], 4000))
    assert set(counts) <= set(chances.items())
    assert {arm: counts[arm, p] / 4000 for arm, p in chances.items()} == pytest.approx(
        chances, abs=0.032
    )


def test_a_slates_probabilities_are_conditional_and_give_its_frequency(make):
    policy = trained(make(), 10)
    asked = question(policy, np.random.default_rng(0)) / 3

    def reseeded(seed):
        twin = copy.deepcopy(policy)
        twin.reseed(seed)
        return twin

    slates = {seed: tuple(reseeded(seed).slate(asked, k=2, floor=0.2)) for seed in range(3000)}
    counts = Counter(slates.values())
    assert len(counts) == 6
    for (first, second), seed in {slate: seed for seed, slate in slates.items()}.items():
        rest = [choice for choice in choices(policy) if choice != first.arm]
        assert first in policy.probabilities(asked, floor=0.2).items()
        # The first slot's decision is already waiting when the second is made.
        twin = reseeded(seed)
        assert twin.decide(asked, floor=0.2) == first
        assert second in twin.probabilities(asked, eligible=rest, floor=0.2).items()
        share = counts[first, second] / 3000
        assert share == pytest.approx(first.probability * second.probability, abs=0.037)


def test_a_slate_follows_the_arms_own_features():
    model = ulmc.GaussianLocation(prior_mean=1)
    policy = ulmc.ThompsonSampling(4, model, arm_features=[[2], [4], [1], [3]], explore=0)
    assert [arm for arm, _ in policy.slate(k=3, eligible=[0, 2, 3], floor=0)] == [3, 0, 2]


def test_asking_about_other_numbers_of_arms_changes_no_probability():
    policy = trained(separate(explore=1), 30)
    twin, asked = copy.deepcopy(policy), [0.1, 0.2, 0.3]
    policy.probabilities(asked, eligible=["a", "b"])
    assert policy.probabilities(asked) == twin.probabilities(asked)


def test_many_alike_arms_share_the_probability_evenly():
    policy = ulmc.ThompsonSampling(1000, ulmc.Logistic(), explore=1)
    assert [*policy.probabilities().values()] == pytest.approx([0.001] * 1000, rel=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": [1, np.nan, 1]}, "value.*(NaN|nan)"),
        ({"costs": [np.inf, 0, 0]}, "cost.*inf"),
        ({"floor": 1.5}, "floor"),
        ({"floor": -0.1}, "floor"),
        ({"floor": np.nan}, "floor"),
        ({"k": 4}, "only 3 eligible"),
        ({"k": 0}, "k must"),
    ],
)
def test_bad_terms_change_nothing(make, options, message):
    policy = trained(make())
    before, asked = future(policy), question(policy, np.random.default_rng(0))
    given = {name: amounts(policy, v) if isinstance(v, list) else v for name, v in options.items()}
    with pytest.raises(ValueError, match=message):
        policy.slate(asked, **{"k": 2, **given})
    assert future(policy) == before


def test_terms_must_fit_the_choices():
    with pytest.raises(ValueError, match="costs: unknown arm 'z'"):
        separate().select(costs={"z": 1})
    with pytest.raises(TypeError, match="mapping"):
        separate().select(values=[1, 2, 3])
    with pytest.raises(ValueError, match="2 numbers for 3"):
        shared().select(np.eye(3), values=[1, 2])
