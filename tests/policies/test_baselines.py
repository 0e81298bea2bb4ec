import pickle

import numpy as np
import pytest
from scipy.stats import chisquare

import ulmc
from ulmc.policies.ridge import RidgeArms

KINDS = [ulmc.UCB, ulmc.EpsilonGreedy, ulmc.Uniform]


def test_ridge_matches_a_direct_solution():
    rng = np.random.default_rng(0)
    # Indicators keep their penalty at 1. The second moves late, and the last never.
    X = np.c_[rng.random(50) < 0.5, np.arange(50) > 40, np.zeros(50)]
    X[0] = 0
    y, weights = rng.normal(size=50), rng.uniform(0.5, 2, 50)
    ridge = RidgeArms(1, X[0], y[0])
    for row in zip(X, y, weights, strict=True):
        ridge.add(0, *row)
    Z, z = np.c_[np.ones(50), X], np.array([1.0, 1, 1, 0])
    covariance = np.linalg.inv(Z.T * weights @ Z + np.diag([0, 1, 1, 1]))
    expected = z @ covariance @ Z.T @ (weights * y) + 2 * np.sqrt(z @ covariance @ z)
    assert ridge.predict(z[1:], 2) + y[0] == pytest.approx([expected])
    assert ridge.reward_variance == pytest.approx(np.cov(y, aweights=weights, ddof=0))


def test_ucb_plays_the_highest_bound():
    rng, policy = np.random.default_rng(0), ulmc.UCB(3, width=0.7, seed=0)
    seen = [[], [], []]
    for played in range(300):
        arm = policy.select()
        if played < 3:
            assert not seen[arm]
        else:
            radius = 0.7 * np.std(np.concatenate(seen)) * np.sqrt(2 * np.log(played + 1))
            assert arm == np.argmax([np.mean(own) + radius / len(own) ** 0.5 for own in seen])
        seen[arm].append(rng.normal(0.2 * arm))
        policy.update(arm, seen[arm][-1])


def test_ucb_takes_turns_until_a_reward_differs():
    run = ulmc.simulate(ulmc.BernoulliBandit([0, 0, 0]), ulmc.UCB(3, seed=0), 30)
    assert list(np.bincount(run.arms)) == [10, 10, 10]


@pytest.mark.parametrize("kind", [ulmc.UCB, ulmc.EpsilonGreedy])
def test_contexts_are_learned_in_any_units(kind):
    def play(scale, shift):
        rng, policy, arms = np.random.default_rng(0), kind(2, seed=0), []
        for context in rng.normal(size=(400, 2)):
            arm = policy.select(context * [scale, 1 / scale] + shift)
            reward = (2 * arm - 1) * context[0] + 0.1 * rng.normal()
            policy.update(arm, reward * scale + shift, context * [scale, 1 / scale] + shift)
            arms.append(arm == (context[0] > 0))
        return arms

    assert play(1, 0) == play(1000, 5000)
    assert np.mean(play(1, 0)) > 0.8


@pytest.mark.parametrize(
    ("policy", "shares"),
    [
        (ulmc.Uniform(["a", "c"], seed=0), [0.5, 0.5]),
        (ulmc.EpsilonGreedy(["a", "c"], epsilon=0.4, seed=0), [0.8, 0.2]),
    ],
)
def test_random_choices_have_their_frequencies(policy, shares):
    policy.update("a", True)
    policy.update("c", False)
    chosen = [policy.select() for _ in range(4000)]
    assert chisquare([*map(chosen.count, "ac")], 4000 * np.array(shares)).pvalue > 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_only_eligible_arms_are_played(kind):
    policy = kind(["a", "b", "c"], seed=0)
    assert {policy.select(eligible=["c", "a"]) for _ in range(50)} == {"a", "c"}


def test_dicts_are_matched_by_name():
    policy = ulmc.EpsilonGreedy(2, epsilon=0)
    for arm, x in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        policy.update(arm, arm == x, {"x": x, "other": 0})
    assert [policy.select({"other": 0, "x": x}) for x in (0, 1)] == [0, 1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda policy: policy.update(5, 1, [1]), "unknown arm 5"),
        (lambda policy: policy.update(0, np.nan, [1]), "reward"),
        (lambda policy: policy.update(0, 1, [np.nan]), "NaN"),
        (lambda policy: policy.update(0, 1, [1], weight=-1), "weight"),
        (lambda policy: policy.select([1, 2]), "2 features"),
        (lambda policy: policy.select([1], eligible=[]), "eligible is empty"),
    ],
)
def test_a_rejected_call_changes_nothing(kind, call, cause):
    policy = kind(2, seed=0)
    policy.update(0, 1, [3])
    before = pickle.dumps(policy)
    with pytest.raises(ValueError, match=cause):
        call(policy)
    assert pickle.dumps(policy) == before
