"""Among many arms the posteriors' tails decide, however little work each arm can be given."""

import numpy as np
import pytest
from scipy.special import expit

import ulmc


def one_good_arm(arms, **settings):
    model = ulmc.Logistic(intercept_mean=-3, intercept_sd=2)
    policy = ulmc.ThompsonSampling(arms, model, seed=0, **settings)
    policy.update_many(range(arms), [0.1] + [0] * (arms - 1), weights=[1000] + [20] * (arms - 1))
    return policy


def exact(clicks, views):
    grid = np.linspace(-16, 4, 8001)
    log = clicks * grid - views * np.logaddexp(0, grid) - (grid + 3) ** 2 / 8
    return grid, (mass := np.exp(log - log.max())) / mass.sum()


@pytest.mark.parametrize("arms", [10, 200])
def test_probabilities_follow_the_true_tails_of_arms_without_clicks(arms):
    chance = exact(100, 1000)[1] @ exact(0, 20)[1].cumsum() ** (arms - 1)
    found = one_good_arm(arms, explore=1).probabilities(floor=0)[0]
    assert found == pytest.approx(chance, abs=0.05)


def test_an_arm_s_interval_does_not_depend_on_the_number_of_arms():
    grid, mass = exact(0, 20)
    high = expit(grid[mass.cumsum().searchsorted(0.975)])
    assert one_good_arm(5000).summary().high[1] == pytest.approx(high, rel=0.05)


def test_a_shared_summary_takes_values_and_costs():
    policy = ulmc.SharedThompsonSampling(ulmc.Linear(), seed=0)
    policy.update_many([[0], [1]] * 20, np.arange(40) % 3)
    plain, worth = (
        policy.summary([[0], [1]], **terms) for terms in ({}, {"values": [2, 3], "costs": [0, 1]})
    )
    assert list(worth["mean"]) == pytest.approx(list(plain["mean"] * [2, 3] - [0, 1]))


def test_the_default_floor_is_a_thousandth():
    policy = ulmc.ThompsonSampling([20, 4.99], ulmc.Linear(noise_sd=0.01), seed=0)
    policy.update_many([20, 4.99] * 20, [0, 1] * 20)
    assert policy.probabilities()[20] == pytest.approx(0.0005)
    assert list(map(type, policy.summary().index)) == [int, float]


def mistakes_among_classes(classes, seed, rounds=4000):
    """Each class is a cloud in 16 dimensions, and pays only its own arm."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rounds)
    contexts = rng.normal(size=(classes, 16))[labels] + rng.normal(0, 0.9, (rounds, 16))
    policy, mistakes = ulmc.ThompsonSampling(classes, ulmc.Logistic(), seed=seed), 0
    for context, label in zip(contexts, labels, strict=True):
        arm = policy.select(context)
        policy.update(arm, arm == label, context)
        mistakes += arm != label
    return mistakes


def test_each_of_many_classes_is_found_soon():
    # The mean has a standard error of 65. With no bonus for few rows, it is over 1,900.
    assert np.mean([mistakes_among_classes(26, seed) for seed in range(6)]) < 1600
