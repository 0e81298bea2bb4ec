"""Every combination of sampler settings either draws from the posterior or is refused by name."""

import itertools

import numpy as np
import pytest
from scipy.special import expit

import ulmc
from support.exact import Moments, Regression, grid_moments, linear_moments, with_intercept

ROWS = 60
rng = np.random.default_rng(0)
X = rng.normal(0.3, 1, size=(ROWS, 1))
PRIOR = {"prior_sd": 2, "intercept_sd": 2}


def linear():
    y = rng.normal(1 - X[:, 0], 0.7)
    return ulmc.Linear(noise_sd=0.7, **PRIOR), X, y, linear_moments(with_intercept(X), y, 0.7, 2)


def location():
    noise_sd = np.array([1, 1.5])
    y = rng.normal([2, -1], noise_sd, size=(ROWS, 2))
    precision = ROWS / noise_sd**2 + 1 / 0.5**2
    exact = Moments((y.sum(axis=0) / noise_sd**2 + 1 / 0.5**2) / precision, np.diag(1 / precision))
    return ulmc.GaussianLocation(noise_sd=noise_sd, prior_mean=1, prior_sd=0.5), None, y, exact


def regression(family, y):
    exact = grid_moments(Regression(family, X, y * 1.0, 2).log_density, [-4, -4], [4, 4])
    return getattr(ulmc, family)(**PRIOR), X, y, exact


PROBLEMS = {
    "linear": linear(),
    "location": location(),
    "logistic": regression("Logistic", rng.random(ROWS) < expit(X[:, 0] - 1)),
    "poisson": regression("Poisson", rng.poisson(np.exp(X[:, 0] / 3))),
}
SCHEMES = ["split", "exponential", "ubu", "baoab", "overdamped"]
GRADIENTS = [None, "full", "minibatch", "control_variate"]
VALID = [
    (scheme, gradient, precondition)
    for scheme, gradient, precondition in itertools.product(SCHEMES, GRADIENTS, [True, False])
    if precondition or scheme != "split"
]


def langevin(scheme, **settings):
    if scheme == "overdamped":
        return ulmc.LMC(**settings)
    return ulmc.ULMC(integrator=scheme, **settings)


def errors(problem, sampler):
    model, X, y, exact = PROBLEMS[problem]
    return exact.errors(ulmc.sample(model, X, y, sampler=sampler, seed=0).draws)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(("scheme", "gradient", "precondition"), VALID)
def test_with_short_steps_a_sampler_is_exact(problem, scheme, gradient, precondition):
    batch_size = 40 if gradient in ("minibatch", "control_variate") else None
    sampler = langevin(
        scheme,
        gradient=gradient,
        precondition=precondition,
        batch_size=batch_size,
        step_size=0.08,
        steps=50,
    )
    # With about 3,000 effective draws, errors are 0.02 and 1.3%, and steps add up to 3% to an sd.
    mean_error, sd_error = errors(problem, sampler)
    assert mean_error < 0.09
    assert sd_error < 0.08


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_steps_chosen_for_the_user_are_near_exact(problem, scheme):
    # First-order schemes inflate an sd by up to 15% at the steps in common use.
    mean_error, sd_error = errors(problem, langevin(scheme))
    assert mean_error < 0.12
    assert sd_error < (0.2 if scheme in ("exponential", "overdamped") else 0.08)


@pytest.mark.parametrize("problem", ["linear", "location"])
@pytest.mark.parametrize("sampler", [ulmc.Exact(), ulmc.Laplace(), ulmc.ULMC(friction=0.5)])
def test_gaussian_posteriors_are_drawn_exactly(problem, sampler):
    assert max(errors(problem, sampler)) < 0.07


def test_the_control_variate_removes_a_small_batchs_noise():
    def sd_error(gradient):
        return errors("logistic", ulmc.ULMC(gradient=gradient, batch_size=4, step_size=0.5))[1]

    assert sd_error("control_variate") < 0.1 < 0.4 < sd_error("minibatch")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"precondition": False}, "precondition"),
        ({"noise_amplitude": 0.5}, "noise_amplitude"),
        ({"gradient": "full", "batch_size": 8}, "batch_size"),
        ({"integrator": "leapfrog"}, "leapfrog"),
        ({"gradient": "saga"}, "saga"),
        ({"step_size": 0}, "step_size"),
        ({"steps": 0}, "steps"),
        ({"friction": float("nan")}, "friction"),
    ],
)
def test_senseless_settings_are_refused_by_name(settings, named):
    with pytest.raises(ValueError, match=named):
        ulmc.ULMC(**settings)


def test_exact_needs_a_conjugate_model():
    with pytest.raises(ValueError, match="Exact"):
        errors("logistic", ulmc.Exact())


@pytest.mark.filterwarnings("ignore:step_size")
def test_a_diverging_chain_names_the_step_size():
    with pytest.raises(FloatingPointError, match=r"step.size"):
        errors("linear", ulmc.LMC(step_size=50))
