"""Copies of one policy that must not make the same random choices."""

import copy
import pickle
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest

import ulmc
from support.policies import future, question, separate, trained
from support.processes import in_a_fork


@pytest.mark.parametrize("method", ["select", "decide"])
def test_loading_for_each_request_chooses_as_the_probabilities_say(method, tmp_path):
    policy = ulmc.ThompsonSampling(3, ulmc.Logistic(), explore=1, seed=0)
    policy.update_many([0, 1, 2], [0.1, 0.1, 0.1], weights=[10, 10, 10])
    policy.select()
    policy.save(tmp_path / "policy")

    def choose(seed):
        choice = getattr(ulmc.load(tmp_path / "policy", seed=seed), method)()
        return getattr(choice, "arm", choice)

    assert len({choose(None) for _ in range(20)}) == 1
    counts = Counter(map(choose, range(600)))
    assert {arm: counts[arm] / 600 for arm in range(3)} == pytest.approx(
        policy.probabilities(), abs=0.07
    )


def loaded(policy, folder):
    policy.save(folder / "policy")
    return lambda: ulmc.load(folder / "policy")


COPIERS = {
    "load": loaded,
    "pickle": lambda policy, _: partial(pickle.loads, pickle.dumps(policy)),
    "deepcopy": lambda policy, _: partial(copy.deepcopy, policy),
}


@pytest.mark.parametrize("limits", [None, {"x": 1}])
@pytest.mark.parametrize("method", ["select", "decide"])
@pytest.mark.parametrize("copier", COPIERS)
def test_each_copy_of_an_unseeded_policy_draws_afresh(copier, method, limits, tmp_path):
    policy = ulmc.ThompsonSampling(3, ulmc.Logistic(), limits=limits)
    usages = {"x": [0.1, 0.1, 3]} if limits else None
    policy.update_many([0, 1, 2], [0.1, 0.1, 0.3], weights=[10, 10, 10], usages=usages)
    make_copy = COPIERS[copier](policy, tmp_path)
    choices = (getattr(make_copy(), method)() for _ in range(400))
    counts = Counter(getattr(choice, "arm", choice) for choice in choices)
    # The draws are unseeded, so the tolerance is six standard errors.
    shares = {arm: counts[arm] / 400 for arm in range(3)}
    assert shares == pytest.approx(make_copy().probabilities(), abs=0.15)


@pytest.mark.parametrize("seed", [None, 0])
def test_a_table_s_decisions_repeat_only_if_the_policy_has_a_seed(seed):
    policy = ulmc.ThompsonSampling(3, ulmc.Logistic(), seed=seed)
    policy.update_many([0, 1, 2], [0, 0, 0], [{"age": 30}] * 3)
    first, second = (ulmc.decide(policy, pd.DataFrame({"age": [30] * 100})) for _ in range(2))
    assert first.equals(second) == (seed is not None)


def test_a_fit_is_repeatable_and_its_decisions_are_so_only_with_a_seed():
    log = pd.DataFrame({"arm": ["a", "b"] * 20, "click": [0, 0, 1, 1] * 10})
    for seed in (None, 0):
        first, second = (ulmc.fit(log, arm="arm", reward="click", seed=seed) for _ in range(2))
        assert first.expected_rewards() == second.expected_rewards()
        assert (first.decide_many(100) == second.decide_many(100)) == (seed is not None)


@pytest.mark.parametrize("rounds", [0, 50])
def test_a_seed_fixes_the_new_stream_and_nothing_else(make, rounds):
    policy = trained(make(), rounds) if rounds else make()
    asked, copies = (
        question(policy, np.random.default_rng(0)),
        [copy.copy(policy) for _ in range(5)],
    )
    for each, seed in zip(copies, [1, 1, 2, None, None], strict=True):
        each.reseed(seed)
        assert each.expected_rewards(asked) == policy.expected_rewards(asked)
    futures = []
    for each in (*copies, policy):
        each.explore, each.temperature = 1, 100  # or else two streams may choose alike by chance
        futures.append(future(each))
    assert futures[0] == futures[1]
    assert len(set(map(repr, futures))) == 5


def test_a_bad_seed_changes_nothing():
    policy = trained(separate())
    before = future(policy)
    with pytest.raises(ValueError, match="seed"):
        policy.reseed(-1)
    assert future(policy) == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_reseeded_policy_takes_new_entropy_after_a_fork(make):
    policy = trained(make(seed=0), 5)
    policy.reseed()
    assert in_a_fork(lambda: future(policy)) != future(policy)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("seed", [None, 0])
def test_only_an_unseeded_policy_takes_new_entropy_after_a_fork(make, seed, loaded):
    policy = trained(make(seed=seed), 5)
    policy = pickle.loads(pickle.dumps(policy)) if loaded else policy
    futures = [future(policy), *(in_a_fork(lambda: future(policy)) for _ in range(2))]
    assert len(set(map(repr, futures))) == (3 if seed is None else 1)
