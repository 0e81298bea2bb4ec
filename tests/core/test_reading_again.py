"""The compiled reader remembers keys, levels and tokens. That must never change what it reads."""

import numpy as np
import pytest

import ulmc
from ulmc import _core


def trained(contexts):
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), seed=0)
    for step in range(200):
        policy.update(0, step % 2, contexts[step % 2])
    return policy


def test_a_list_of_words_that_changes_in_place_is_read_again():
    policy = trained([{"words": ["bad", "day"]}, {"words": ["good", "day"]}])
    context = {"words": ["good", "day"]}
    assert policy.expected_rewards(context)[0] > 0.8
    context["words"][0] = "bad"
    assert policy.expected_rewards(context)[0] < 0.2


def test_a_level_is_found_by_an_equal_string():
    policy = trained([{"city": "Oslo"}, {"city": "Lima"}])
    copy = {"".join(["ci", "ty"]): "".join(["Li", "ma"])}
    assert policy.expected_rewards(copy) == policy.expected_rewards({"city": "Lima"})


def test_a_refused_row_leaves_no_trace_of_its_keys_and_words():
    contexts = [{"words": ["bad"]}, {"words": ["good"]}]
    policy, twin = trained(contexts), trained(contexts)
    with pytest.raises(ValueError, match="between 0 and 1"):
        policy.update(0, 2.0, {"words": ["new"], "city": "Oslo"})
    for each in (policy, twin):
        each.update(0, 1.0, {"age": 41, "words": ["new"], "city": "Lima"})
    assert policy.posterior(0, draws=10).names == twin.posterior(0, draws=10).names
    assert policy.expected_rewards({"city": "Lima"}) == twin.expected_rewards({"city": "Lima"})


def test_only_a_row_of_doubles_of_the_right_length_is_read_directly():
    assert _core.is_array(np.zeros(3), 3)
    assert _core.is_array(np.zeros(6)[::2], 3)
    assert not _core.is_array(np.zeros(3), None)
    for row in (np.zeros(2), np.zeros((3, 1)), np.zeros(3, ">f8"), np.zeros(3, int), [0.0] * 3):
        assert not _core.is_array(row, 3)
