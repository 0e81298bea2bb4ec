"""What a policy reports about its decisions is what it does, and asking changes nothing."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
from scipy.stats import norm

import ulmc
from support.policies import (
    future,
    is_shared,
    mean_rewards,
    play,
    posterior,
    question,
    repeated,
    trained,
    update,
)


def frequencies(choose, arms, calls=20_000):
    counts = Counter(choose() for _ in range(calls))
    return {arm: counts[arm] / calls for arm in arms}


def closest_call(policy):
    """Return one of a few questions, the one that the policy is least sure about."""
    rng = np.random.default_rng(0)
    questions = [question(policy, rng) for _ in range(10)]
    return min(questions, key=lambda asked: max(policy.probabilities(asked).values()))


def gap_from_frequencies(policy, asked, **options):
    """Return the largest gap between a probability and how often `select` makes that choice."""
    chances = policy.probabilities(asked, **options)
    assert sum(chances.values()) == pytest.approx(1)
    counts = Counter(repeated(policy, lambda: policy.select(asked, **options), 40_000))
    return max(abs(counts[arm] / 40_000 - chance) for arm, chance in chances.items())


def assert_probabilities_are_frequencies(policy, asked, **options):
    # A shared policy counts the winners of a few hundred draws, whose standard error is up to 0.02.
    assert gap_from_frequencies(policy, asked, **options) < (0.06 if is_shared(policy) else 0.03)


@pytest.mark.parametrize("waiting", [0, 30, 3000])
def test_probabilities_hold_in_every_configuration(configured, waiting):
    configured.select_many([closest_call(configured)] * waiting)
    assert_probabilities_are_frequencies(configured, closest_call(configured))


@pytest.mark.parametrize("rounds", [3, 20, 100])
@pytest.mark.parametrize("options", [{}, {"temperature": 1, "explore": 1}], ids=["default", "full"])
def test_probabilities_hold_at_any_point_of_a_run(make, options, rounds):
    gaps = []
    for seed in range(8):
        policy = make(seed=seed, **options)
        play(policy, rounds, seed)
        gaps.append(gap_from_frequencies(policy, closest_call(policy)))
    if is_shared(policy) and rounds == 3 and not options:
        # The draws come from the Gaussian part, which misses the skew of the first few rows. Over
        # 100 seeds the gap has a mean of 0.02 and an sd of 0.025, and is largest after three zeros.
        assert np.mean(gaps) < 0.02 + 3 * 0.025 / np.sqrt(8)
    else:
        assert max(gaps) < (0.06 if is_shared(policy) else 0.03)


@pytest.mark.parametrize("eligible", [None, [0, 2]])
@pytest.mark.parametrize("options", [{}, {"explore": 0.3}, {"smoothing": True}, {"temperature": 3}])
def test_probabilities_hold_for_skewed_posteriors(options, eligible):
    policy = ulmc.ThompsonSampling(4, ulmc.Logistic(intercept_sd=5), seed=0, **options)
    policy.update_many([0, 1, 2], [0, 0.01, 0], weights=[60, 300, 10])
    assert_probabilities_are_frequencies(policy, None, eligible=eligible)


@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({"temperature": 1}, 1),
        ({"temperature": 0.25}, 0.25),
        ({"temperature": 4, "sampler": ulmc.Exact()}, 4),
        ({"temperature": 3, "smoothing": True}, 1 + 3),
        ({"temperature": 1, "explore": 0.4}, 1),
    ],
)
def test_temperature_explore_and_smoothing_match_the_closed_form(options, variance):
    options = {"explore": 1, **options}
    policy = ulmc.ThompsonSampling(
        2, ulmc.GaussianLocation(), arm_features=np.eye(2), seed=0, **options
    )
    # The scores are N(0.75, 1/4) and N(0, 1/4), and each is drawn with chance `explore`.
    policy.update_many([0, 1] * 3, [[1, 5], [5, 0]] * 3)
    one, both = norm.sf(0.75 / np.sqrt(variance * np.array([1, 2]) / 4))
    explore = options["explore"]
    upset = explore**2 * both + 2 * explore * (1 - explore) * one
    assert frequencies(policy.select, [1], 50_000)[1] == pytest.approx(upset, abs=0.012)
    assert policy.probabilities()[1] == pytest.approx(upset, abs=0.02)


def test_decide_draws_independently_from_the_probability_it_reports(make):
    policy = trained(make(), rounds=30)
    asked = closest_call(policy)
    chances = policy.probabilities(asked)
    decisions = repeated(policy, lambda: policy.decide(asked), 4000)
    assert set(decisions) <= set(chances.items())
    likeliest = max(chances, key=chances.get)
    hits = np.array([decision.arm == likeliest for decision in decisions])
    assert hits.mean() == pytest.approx(chances[likeliest], abs=4 * 0.5 / np.sqrt(4000))
    assert abs(np.corrcoef(hits[1:], hits[:-1])[0, 1]) < 4 / np.sqrt(4000)


def test_a_hopeless_arm_keeps_a_positive_probability():
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0)
    policy.update_many([0, 1], [0.01, 0.99], weights=[1e6, 1e6])
    assert 0 < policy.probabilities()[0] < 0.01


@pytest.mark.parametrize("explore", [None, 1, 0.01])
@pytest.mark.parametrize("context", [None, [1.0, -2.0]])
def test_fresh_arms_are_chosen_uniformly(context, explore):
    seeds = iter(range(3000))

    def first_choice():
        policy = ulmc.ThompsonSampling(3, ulmc.Logistic(), explore=explore, seed=next(seeds))
        return policy.select(context)

    uniform = dict.fromkeys(range(3), 1 / 3)
    assert frequencies(first_choice, uniform, 3000) == pytest.approx(uniform, abs=0.035)


def test_exact_ties_are_broken_uniformly(make):
    policy = trained(make(ulmc.Logistic(prior_sd=1, intercept=False)))
    zeros = question(policy, np.random.default_rng(0)) * 0
    uniform = dict.fromkeys(mean_rewards(policy, zeros), 1 / 3)
    assert policy.probabilities(zeros) == pytest.approx(uniform, abs=0.02)
    for choose in (lambda: policy.select(zeros), lambda: policy.rank(zeros)[1]):
        assert frequencies(choose, uniform, 5000) == pytest.approx(uniform, abs=0.03)


def test_looking_changes_no_later_decision(configured, tmp_path):
    twin, rng = copy.deepcopy(configured), np.random.default_rng(0)
    for seed in range(5):
        asked = question(configured, rng) * 10
        configured.probabilities(asked)
        configured.expected_rewards(asked)
        posterior(configured, draws=10)
        configured.save(tmp_path / "policy")
        pickle.dumps(configured)
        assert play(configured, 20, seed) == play(twin, 20, seed)
        assert configured.decide(asked) == twin.decide(asked)
    assert future(configured) == future(twin)


def test_looking_at_a_new_policy_does_not_fix_its_width(make):
    policy = make()
    policy.probabilities(question(policy, np.random.default_rng(0))[..., :2])
    assert future(policy) == future(make())


def test_probabilities_follow_updates(make):
    policy = trained(make(drift=False), rounds=30)
    asked = closest_call(policy)
    chances = policy.probabilities(asked)
    worst = min(chances, key=chances.get)
    for arm in chances:
        update(
            policy, asked[arm] if asked.ndim == 2 else asked, float(arm == worst), arm, weight=500
        )
    assert policy.probabilities(asked)[worst] > 0.9
