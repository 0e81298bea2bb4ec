"""Strings, words, vectors and sparse rows, in both kinds of policy."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ulmc
from support import raw, shop
from support.policies import repeated
from support.processes import python
from ulmc.features import vocabulary

FAMILIES = [ulmc.Logistic(), ulmc.Poisson(), ulmc.Linear()]


def best(policy, context):
    means = policy.expected_rewards(context)
    return max(means, key=means.get)


@pytest.mark.parametrize("model", FAMILIES, ids=str)
@pytest.mark.parametrize("kind", raw.KINDS)
def test_every_kind_of_value_is_learned(kind, model):
    policy = ulmc.ThompsonSampling(2, model, seed=0)
    raw.play(policy, kind, 1000)
    assert np.mean(raw.play(policy, kind, 300, seed=1)) > 0.8  # 0.5 without the features


def test_levels_that_come_after_hundreds_of_others_are_learned():
    log = pd.DataFrame({"city": [f"c{i % 300}" for i in range(1500)], "arm": "a", "reward": 0})
    log.loc[::2, ["arm", "reward"]] = "b", 1
    policy = ulmc.fit(log, arm="arm", reward="reward")
    for _ in range(200):
        for city, good in (("Lima", "a"), ("Pune", "b")):
            for arm in "ab":
                policy.update(arm, arm == good, {"city": city})
    assert [best(policy, {"city": city}) for city in ("LIMA.", "Pune")] == ["a", "b"]


@pytest.mark.parametrize("kind", raw.KINDS)
def test_a_copy_goes_on_exactly_and_a_look_changes_nothing(kind):
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), half_life=100, seed=0)
    raw.play(policy, kind, 150)
    twin, context = copy.copy(policy), raw.context(kind, np.random.default_rng(9))[0]
    policy.probabilities(context), policy.summary(context)
    assert raw.play(twin, kind, 100, seed=1) == raw.play(policy, kind, 100, seed=1)
    assert pickle.dumps(twin) == pickle.dumps(policy)


def test_the_result_does_not_depend_on_the_process(monkeypatch):
    code = """
        import ulmc
        from support import raw
        policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0)
        raw.play(policy, "set", 200)
        print(policy.expected_rewards({"tags": {"t1", "t2", "T3!", "yes"}}))
    """
    printed = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        with python(code) as child:
            printed.add(child.stdout.read())
    assert len(printed) == 1
    assert printed.pop().startswith(b"{0: 0.")


GOOD = {"city": "Oslo", "words": ["a"], "vector": [1.0, 2.0], "values": {"k": 1.0}, "age": 3}
NEW = GOOD | {"city": "Lima", "words": ["b"], "values": {"j": 2.0}, "extra": "x"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("city", ["Oslo"]),
        ("words", ["a", 3]),
        ("words", [["a"]]),
        ("words", 3.5),
        ("vector", [1.0]),
        ("vector", [1.0, np.nan]),
        ("values", {"k": np.inf}),
        ("values", "k"),
        ("age", "1,234"),
        ("age", [3]),
        ("words", {"a": 3}),
    ],
)
def test_a_bad_value_is_named_and_teaches_not_even_a_level(name, value):
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0)
    policy.update(0, 1, GOOD)
    before = pickle.dumps(policy)
    with pytest.raises(ValueError, match=f"'{name}'"):
        policy.update(0, 1, NEW | {name: value})
    with pytest.raises(ValueError, match=f"row 1: .*'{name}'"):
        policy.update_many([0, 1], [1, 1], [NEW, NEW | {name: value}])
    with pytest.raises(ValueError, match="reward"):
        policy.update(0, 2, NEW)
    assert pickle.dumps(policy) == before


def test_missing_values_are_features_and_leave_a_kind_open():
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0)
    for _ in range(100):
        for arm in (0, 1):
            policy.update(arm, arm == 0, {"age": 30, "city": None})
            policy.update(arm, arm == 1, {"age": None, "city": "Oslo"})
    assert best(policy, {"age": 30, "city": None}) == 0
    assert best(policy, {"age": np.nan, "city": "oslo"}) == 1


def test_names_past_the_limit_share_features(monkeypatch):
    monkeypatch.setattr(vocabulary, "MOST_NAMES", 50)
    policy = ulmc.ThompsonSampling(1, ulmc.Linear(), seed=0)
    policy.update_many([0] * 500, np.arange(500) % 2, [{"user": f"u{i}"} for i in range(500)])
    assert 50 <= len(policy.posterior(0, draws=1).names) < 80


def test_sparse_rewards_are_forgotten():
    def after_a_change(**settings):
        policy = ulmc.ThompsonSampling(
            1, ulmc.Linear(noise_sd=0.1), drift=False, seed=0, **settings
        )
        for step in range(1200):
            policy.update(0, step % 2 * (step < 900), {"words": ["no", "yes"][step % 2 :][:1]})
        return policy.expected_rewards({"words": ["yes"]})[0]

    assert after_a_change() > 0.4
    assert after_a_change(half_life=40) == pytest.approx(0, abs=0.05)


def test_many_named_numbers_also_come_as_an_array():
    rows = np.random.default_rng(0).normal(size=(400, 300))
    frame, policy = pd.DataFrame(rows).add_prefix("n"), ulmc.ThompsonSampling(1, ulmc.Linear())
    policy.update_many([0] * 400, 5 * rows[:, 7], frame)
    means = [policy.expected_rewards(row)[0] for row in (rows[3], frame.iloc[3], frame[3:4])]
    assert means == [means[0]] * 3
    assert policy.expected_rewards(np.eye(300)[7])[0] > 2
    young = ulmc.ThompsonSampling(1, ulmc.Linear(), seed=0)
    young.update_many([0] * 3, [0, 1, 2], frame[:3])
    assert young.posterior(0, draws=1).names == ("intercept", *frame)


def test_a_model_without_a_sparse_posterior_says_so():
    with pytest.raises(ValueError, match=r"'city'.*scalar priors"):
        ulmc.ThompsonSampling(2, ulmc.Logistic(prior_sd=[1.0])).select({"city": "Oslo"})
    with pytest.raises(ValueError, match="cannot cross"):
        ulmc.SharedThompsonSampling(ulmc.Logistic(prior_sd=[1.0])).select([[1]], context=[1])


def test_a_sparse_row_is_the_same_in_every_format():
    row = sparse.csr_array(([1.0, 2.0, 1.0], [900, 5, 900], [0, 3]), (1, 1000))
    policy = ulmc.ThompsonSampling(1, ulmc.Linear(), seed=0)
    policy.update_many([0] * 20, [0, 1] * 10, [0 * row, row] * 10)
    forms = row, row.tocoo(), sparse.csc_matrix(row), row.toarray()[0]
    assert [policy.expected_rewards(form)[0] for form in forms] == [pytest.approx(1, abs=0.1)] * 4


@pytest.mark.parametrize("settings", [{}, {"explore": 1}])
def test_a_shared_policy_draws_as_often_as_it_reports(settings):
    rng, policy = (
        np.random.default_rng(0),
        ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0, **settings),
    )
    items, user = [shop.item(rng, number) for number in range(4)], shop.user(rng)
    policy.update_many(items * 3, [0, 1, 0, 0] * 3, contexts=[user] * 12)
    chances = np.array(list(policy.probabilities(items, context=user).values()))
    catalogue = policy.catalogue(items)
    decisions = repeated(policy, lambda: policy.decide(catalogue, context=user), 2000)
    assert all(probability == chances[row] for row, probability in decisions)
    chosen = repeated(policy, lambda: policy.select(catalogue, context=user), 2000)
    assert np.bincount(chosen, minlength=4) / 2000 == pytest.approx(chances, abs=0.1)


def test_a_shared_policy_crosses_users_with_items_that_come_and_go():
    class Blind(ulmc.SharedThompsonSampling):
        def decide(self, candidates, context):
            return super().decide(candidates)

        def update(self, features, reward, context):
            super().update(features, reward)

    crossed, blind = (
        np.mean([shop.share_of_best(kind(ulmc.Logistic(), seed=s), 8000, s) for s in range(5)])
        for kind in (ulmc.SharedThompsonSampling, Blind)
    )
    assert crossed > 0.85 > blind + 0.1


def test_arrays_are_crossed_too():
    rng, policy = np.random.default_rng(0), ulmc.SharedThompsonSampling(ulmc.Linear(), seed=0)
    items, users = rng.normal(size=(2, 500, 1))
    policy.update_many(items, (items * users)[:, 0], contexts=users)
    assert policy.expected_rewards([[1], [-1]], context=[2]) == pytest.approx(
        {0: 2, 1: -2}, abs=0.3
    )
    with pytest.raises(ValueError, match="none was given"):
        policy.select([[1]])


def test_a_catalogue_serves_a_copy_that_has_learned_other_levels():
    rng, policy = np.random.default_rng(0), ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0)
    items = pd.DataFrame([shop.item(rng, number) for number in range(9)])
    other, catalogue = copy.copy(policy), policy.catalogue(items)
    other.update_many(items[::-1], np.arange(9) % 2)
    assert other.expected_rewards(catalogue) == other.expected_rewards(items)
    assert (
        len({row for row, _ in other.slate(catalogue, k=3, eligible=[1, 4, 6, 8])} - {1, 4, 6, 8})
        == 0
    )
    assert catalogue[-1].equals(items[8:])
    with pytest.raises(ValueError, match="takes 0 features"):
        other.select(catalogue, context=[1.0])


def test_a_few_wide_rows_are_not_fitted_far_beyond_their_rewards():
    rows, policy = (
        np.random.default_rng(0).normal(size=(20, 300)),
        ulmc.ThompsonSampling(1, ulmc.Linear()),
    )
    policy.select(rows[0])
    assert len(policy.posterior(0, draws=1).names) == 301
    for index, row in enumerate(rows):
        policy.update(0, index % 2, row)
    means = [policy.expected_rewards(row)[0] for row in rows]
    # The first rows were learned before the features had their scales.
    assert np.abs(means).max() < 3
    assert means[10:] == pytest.approx([0, 1] * 5, abs=0.5)


def test_an_arm_with_a_prior_for_each_feature_cannot_join_sparse_ones():
    policy = ulmc.ThompsonSampling(1, ulmc.Logistic())
    policy.update(0, 1, {"words": ["x"], "n": np.array(1.0), "v": pd.Series([1.0, 2.0])})
    with pytest.raises(ValueError, match="must be a scalar"):
        policy.add_arm(1, model=ulmc.Logistic(prior_sd=[1, 2, 3]))
