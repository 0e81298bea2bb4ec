"""A user's own likelihood, in `sample` and in a policy."""

import copy

import numpy as np
import pytest
from scipy.special import log_ndtr, ndtr
from scipy.stats import norm

import ulmc
from support import policies
from support.exact import grid_moments, with_intercept

PRIOR = {"prior_sd": 3, "intercept_sd": 3}


def log_likelihood(eta, y):
    """The probit model."""
    return log_ndtr((2 * y - 1) * eta)


def derivative(eta, y):
    return (2 * y - 1) * np.exp(-(eta**2) / 2 - log_likelihood(eta, y)) * norm.pdf(0)


def second_derivative(eta, y):
    return -derivative(eta, y) * (eta + derivative(eta, y))


PROBIT = ulmc.CustomModel(log_likelihood, derivative, second_derivative, mean=ndtr, **PRIOR)
# Separable rows, so that the posterior is skewed.
X = np.linspace(-1, 2, 15)[:, None]
Y = (X[:, 0] > 0) * 1.0
EXACT = grid_moments(
    lambda theta: log_likelihood(theta @ with_intercept(X).T, Y).sum(1) - (theta**2).sum(1) / 18,
    low=[-6, -2],
    high=[6, 16],
)


@pytest.mark.parametrize("model", [PROBIT, ulmc.CustomModel(log_likelihood, derivative, **PRIOR)])
def test_sample_matches_quadrature_with_or_without_the_second_derivative(model):
    assert max(EXACT.errors(ulmc.sample(model, X, Y, chains=2, seed=0).draws)) < 0.1


def test_a_policy_matches_quadrature():
    policy = ulmc.ThompsonSampling(1, PROBIT, seed=0)
    for context, reward in zip(X, Y, strict=True):
        policy.update(policy.select(context), reward, context)
    assert max(EXACT.errors(policy.posterior(0, draws=2000).draws)) < 0.2
    assert policy.expected_rewards([-1])[0] < 0.05 < 0.95 < policy.expected_rewards([1])[0] <= 1


@pytest.mark.parametrize("make", [policies.separate, policies.shared])
def test_a_policy_learns_and_loads_only_with_its_model(make, tmp_path):
    policy = policies.trained(make(PROBIT), rounds=400)
    policy.save(tmp_path / "policy")
    with pytest.raises(ValueError, match="model"):
        ulmc.load(tmp_path / "policy")
    loaded = ulmc.load(tmp_path / "policy", model=PROBIT)
    assert policies.future(loaded) == policies.future(policy)
    assert policies.play(policy, 200)[1] < 0.04  # choosing at random gives 0.25


def raising(eta, y):
    raise KeyError("the user's own error")


BROKEN = [
    (raising, KeyError, "own error"),
    (lambda eta, y: eta * np.nan, ValueError, "NaN|finite"),
    (lambda eta, y: np.append(eta, 0), ValueError, "shape"),
]


@pytest.mark.parametrize(("callback", "error", "message"), BROKEN)
def test_a_broken_callback_raises_in_the_caller(callback, error, message):
    with pytest.raises(error, match=message):
        ulmc.sample(ulmc.CustomModel(log_likelihood, callback), X, Y)


@pytest.mark.parametrize("good_rows", [0, 2, 200])
@pytest.mark.parametrize(("callback", "error", "message"), BROKEN)
def test_an_update_whose_callback_fails_changes_nothing(callback, error, message, good_rows):
    def fails_on_a_half(eta, y):
        return callback(eta, y) if (y == 0.5).any() else derivative(eta, y)

    policy = policies.trained(policies.separate(ulmc.CustomModel(log_likelihood, fails_on_a_half)))
    twin = copy.deepcopy(policy)
    with pytest.raises(error, match=message):
        policies.update_many(policy, np.ones((good_rows + 1, 3)), [1] * good_rows + [0.5])
    assert policies.future(policy) == policies.future(twin)


def test_a_likelihood_that_is_not_log_concave_is_refused():
    convex = ulmc.CustomModel(lambda eta, y: eta**2, lambda eta, y: 2 * eta, **PRIOR)
    with pytest.raises(ValueError, match="concave"):
        ulmc.sample(convex, X, Y)
