from itertools import islice

import numpy as np
import pytest
from scipy.special import expit

import ulmc

SLOPES = np.array([[1.0, 0.0], [-0.5, 0.5]])
INTERCEPTS = np.array([0.0, 0.3])


def pulls(environment, arm, rounds=20_000):
    """Return contexts, observations, rewards and regrets from always pulling one arm."""
    played = islice(environment.rounds(np.random.default_rng(0)), rounds)
    return map(np.array, zip(*[(context, *pull(arm)) for context, pull in played], strict=True))


def assert_centred(residuals):
    error = residuals.std(axis=0) / np.sqrt(len(residuals))
    assert np.all(abs(residuals.mean(axis=0)) < 4 * error)


def test_a_gaussian_arm_shows_a_vector_and_pays_its_projection():
    environment = ulmc.GaussianBandit([[1, 2], [3, -1]], [[1, 1], [0.5, 1]], noise_sd=[0.5, 2])
    _, shown, rewards, regrets = pulls(environment, 1)
    assert_centred(shown - [3, -1])
    assert_centred((shown - [3, -1]) ** 2 - [0.25, 4])
    np.testing.assert_allclose(rewards, shown @ [0.5, 1], atol=1e-12)
    assert set(regrets) == {3 - 0.5}


@pytest.mark.parametrize(
    ("bandit", "options", "link", "variance"),
    [
        (ulmc.LinearBandit, {"noise_sd": 3}, lambda eta: eta, lambda mean: 9),
        (ulmc.LogisticBandit, {}, expit, lambda mean: mean * (1 - mean)),
        (ulmc.PoissonBandit, {}, np.exp, lambda mean: mean),
    ],
)
def test_contextual_rewards_follow_their_family(bandit, options, link, variance):
    contexts, _, rewards, regrets = pulls(bandit(SLOPES, intercepts=INTERCEPTS, **options), 1)
    means = link(contexts @ SLOPES.T + INTERCEPTS)
    residuals = rewards - means[:, 1]
    assert_centred(np.c_[residuals, residuals[:, None] * contexts, contexts, contexts**2 - 1])
    assert_centred(residuals**2 - variance(means[:, 1]))
    np.testing.assert_allclose(regrets, means.max(axis=1) - means[:, 1], atol=1e-12)


def test_contexts_can_be_drawn_from_given_rows():
    contexts, *_ = pulls(ulmc.LogisticBandit(SLOPES, contexts=[[1, 0], [0, 7]]), 0, 100)
    assert set(map(tuple, contexts)) == {(1, 0), (0, 7)}


def test_bernoulli_arms_can_be_named():
    environment = ulmc.BernoulliBandit({"a": 0.75, "b": 0.25})
    _, _, rewards, regrets = pulls(environment, 1)
    assert environment.arms == ("a", "b")
    assert (set(rewards), set(regrets)) == ({0, 1}, {0.5})
    assert_centred(rewards - 0.25)


def test_recorded_rewards_are_drawn_from_the_arms_own():
    _, _, rewards, regrets = pulls(ulmc.RecordedBandit({"a": [7, 9], "b": [1, 2, 6], 3: [0]}), 1)
    assert (set(rewards), set(regrets)) == ({1, 2, 6}, {5})
    assert_centred(rewards - 3)


def test_a_labelled_table_shows_every_row_once_a_pass():
    rows = np.arange(700)
    environment = ulmc.LabelledBandit(rows[:, None], np.where(rows % 3, "b", "a"))
    contexts, _, rewards, regrets = pulls(environment, 0, 1400)
    first, second = contexts.reshape(2, 700)
    assert environment.arms == ("a", "b")
    assert sorted(first) == sorted(second) == list(rows)
    assert list(first) != list(second)
    assert list(rewards) == list(1 - regrets) == list(contexts[:, 0] % 3 == 0)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ulmc.GaussianBandit(SLOPES, SLOPES[:1]), "one shape"),
        (lambda: ulmc.GaussianBandit(SLOPES * np.nan, SLOPES), "parameters holds NaN"),
        (lambda: ulmc.GaussianBandit(SLOPES, SLOPES, noise_sd=0), "noise_sd"),
        (lambda: ulmc.GaussianBandit(SLOPES, SLOPES, noise_sd=[1, 2, 3]), "noise_sd"),
        (lambda: ulmc.BernoulliBandit([0.5, 1.5]), "probabilities"),
        (lambda: ulmc.LinearBandit(SLOPES, intercepts=[1, 2, 3]), "3 values for 2 arms"),
        (lambda: ulmc.LinearBandit(SLOPES, contexts=[[1, 2, 3]]), "rows of 2 features"),
        (lambda: pulls(ulmc.PoissonBandit(SLOPES, intercepts=99), 0), "too large"),
        (lambda: ulmc.RecordedBandit({"a": [1], "b": []}), "'b' has no recorded reward"),
        (lambda: ulmc.LabelledBandit(SLOPES, ["a"]), "2 rows and 1 labels"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
