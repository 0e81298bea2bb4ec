"""Contexts, eligible arms, batches, ranking and editing arms."""

import copy
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import ulmc
from support.policies import (
    ARMS,
    SETTINGS,
    future,
    is_shared,
    posterior,
    question,
    separate,
    shared,
    trained,
)

NAMES = ["age", "price", "hour"]
rng = np.random.default_rng(0)
CONTEXTS = rng.integers(-3, 4, size=(60, 3)).astype(float)
REWARDS = (rng.random(60) < 0.5) * 1.0


def graded(**options):
    """A policy that is sure that arm k has mean reward k / 10."""
    policy = ulmc.ThompsonSampling(5, ulmc.Logistic(), seed=0, **options)
    policy.update_many(range(5), np.arange(5) / 10, weights=[1e5] * 5)
    return policy


def run(convert):
    policy = separate()
    for row, reward in zip(CONTEXTS, REWARDS, strict=True):
        policy.update(policy.select(convert(row)), reward, convert(row))
    return policy


def named(row):
    return dict(zip(NAMES, row, strict=True))


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        named,
        lambda row: pd.Series(named(row)),
        lambda row: row.astype(np.float32),
        lambda row: row.astype(int),
        lambda row: row.astype(">f8"),
        lambda row: np.repeat(row, 2)[::2],
    ],
)
def test_every_form_of_a_context_gives_the_same_policy(convert):
    asked = CONTEXTS[0]
    assert run(convert).expected_rewards(convert(asked)) == run(np.array).expected_rewards(asked)


def test_dicts_and_frames_are_matched_by_name():
    policy, frame = run(named), pd.DataFrame(CONTEXTS, columns=NAMES)
    expected = copy.deepcopy(policy).select_many(CONTEXTS)
    reordered = frame[NAMES[::-1]]
    for contexts in (reordered, reordered.to_dict("records")):
        assert copy.deepcopy(policy).select_many(contexts) == expected
    assert [policy.select(row) for row in reordered.to_dict("records")] == expected
    assert list(policy.posterior("a").names) == ["intercept", *NAMES]


def test_candidates_are_matched_by_name():
    policy, frame = shared(), pd.DataFrame(CONTEXTS, columns=NAMES)
    policy.update_many(frame, REWARDS)
    assert policy.expected_rewards(frame[NAMES[::-1]]) == policy.expected_rewards(CONTEXTS)


def test_a_context_is_copied_when_it_is_stored():
    buffer = np.zeros(3)

    def reused(row):
        buffer[:] = row
        return buffer

    assert future(run(reused)) == future(run(np.array))


@pytest.mark.parametrize("method", ["select", "decide"])
def test_a_batch_decides_as_each_row_in_turn(configured, method):
    twin, rng = copy.deepcopy(configured), np.random.default_rng(0)
    questions = [question(twin, rng) for _ in range(60)]
    for options in [{}] if is_shared(twin) else [{}, {"eligible": ["b", 3]}]:
        singly = [getattr(twin, method)(asked, **options) for asked in questions]
        assert getattr(configured, f"{method}_many")(questions, **options) == singly
    assert future(configured) == future(twin)


def test_empty_batches_change_nothing():
    policy = trained(separate())
    before = future(policy)
    policy.update_many([], [], CONTEXTS[:0])
    assert len(policy.select_many(CONTEXTS[:0])) == len(policy.decide_many(CONTEXTS[:0])) == 0
    assert future(policy) == before


def test_only_eligible_arms_are_considered():
    policy, eligible = graded(), [2, 0, 1]
    assert {policy.select(eligible=eligible) for _ in range(100)} == {2}
    assert {policy.decide(eligible=eligible).arm for _ in range(500)} <= set(eligible)
    assert list(policy.rank(eligible=set(eligible))) == [2, 1, 0]
    assert policy.decide(eligible=[0]) == (0, 1.0)


def test_rank_is_best_first():
    policy = graded()
    assert list(policy.rank()) == [4, 3, 2, 1, 0]
    assert list(policy.rank(k=2)) == [4, 3]
    assert policy.expected_rewards() == pytest.approx({k: k / 10 for k in range(5)}, abs=0.002)


def test_the_top_of_a_ranking_explores_as_select_does(make):
    policy = trained(make(temperature=1, explore=1), rounds=20)
    asked = question(policy, np.random.default_rng(0)) / 5
    tops = Counter(policy.rank(asked)[0] for _ in range(10_000))
    selected = Counter(policy.select(asked) for _ in range(10_000))
    assert len(tops) == 3
    assert tops == pytest.approx(selected, abs=350)


def test_a_shared_policy_ranks_any_number_of_unseen_candidates():
    policy = shared(ulmc.Linear(noise_sd=0.001))
    policy.update_many(CONTEXTS, CONTEXTS @ [1, -2, 0.5])
    for count in (1, 2, 17):
        candidates = np.random.default_rng(count).normal(size=(count, 3))
        means = candidates @ [1, -2, 0.5]
        assert policy.select(candidates) == means.argmax()
        assert list(policy.rank(candidates, k=min(count, 5))) == list(np.argsort(-means)[:5])
        assert policy.expected_rewards(candidates) == pytest.approx(
            dict(enumerate(means)), abs=0.01
        )


def test_eligible_candidates_keep_their_row_numbers():
    policy, candidates = shared(ulmc.Linear(noise_sd=0.001)), np.arange(5.0)[:, None]
    policy.update_many(candidates, np.arange(5))
    assert policy.select(candidates, eligible=[3, 1]) == 3
    assert policy.rank(candidates, eligible=[1, 3]) == [3, 1]
    assert policy.decide(candidates, eligible=[2]) == (2, 1.0)


def test_one_draw_scores_all_of_a_shared_policys_candidates():
    policy, line = shared(temperature=1, explore=1), np.outer([-1, 0, 1], [1, 2, 3])
    assert {policy.select(line) for _ in range(300)} == {0, 2}


def test_a_new_arm_is_tried_and_a_removed_one_is_gone():
    policy = graded()
    policy.add_arm("new")
    policy.remove_arm(1)
    assert policy.arms == (0, 2, 3, 4, "new")
    assert policy.expected_rewards()[3] == pytest.approx(0.3, abs=0.002)
    played = []
    for _ in range(300):
        played.append(policy.select())
        policy.update(played[-1], 0.9 if played[-1] == "new" else played[-1] / 10)
    assert set(played[-100:]) == {"new"}
    with pytest.raises(ValueError, match="1"):
        policy.update(1, 0.0)
    policy.add_arm(1)
    assert policy.posterior(1).draws.std() > 0.5


def test_arm_features_are_each_arms_fixed_context():
    model = ulmc.Linear(prior_sd=1, intercept=False, noise_sd=1)
    policy = ulmc.ThompsonSampling(2, model, arm_features=[[3, 0], [0, 1]], seed=0)
    policy.add_arm(2, features=[1, 1])
    policy.update_many([0, 1, 2], [1.0, 1.0, 1.0])
    assert policy.expected_rewards() == pytest.approx({0: 9 / 10, 1: 1 / 2, 2: 2 / 3})
    with pytest.raises(ValueError, match="context"):
        policy.select([1, 0])
    with pytest.raises(ValueError, match="features"):
        policy.add_arm(3)


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_an_arm_without_data_survives_every_operation(settings, tmp_path):
    policy, asked = separate(**settings), CONTEXTS[0]
    for rows in (0, 1, 60):
        policy.update_many(["a"] * rows, REWARDS[:rows], CONTEXTS[:rows])
        policy.add_arm("spare")
        policy.save(tmp_path / "policy")
        policy = ulmc.load(tmp_path / "policy")
        assert set(policy.rank(asked)) == {*ARMS, "spare"}
        assert policy.select(asked, eligible=["spare"]) == "spare"
        assert policy.probabilities(asked)["spare"] > 0
        assert np.isfinite(policy.expected_rewards(asked)["spare"])
        assert np.isfinite(posterior(policy, "spare", draws=20).draws).all()
        policy.remove_arm("spare")
