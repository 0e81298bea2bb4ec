"""R-hat, against ArviZ's."""

import warnings

import numpy as np
import pytest

from ulmc.posterior.diagnostics import r_hat

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    import arviz

FAULTS = {
    "none": lambda draws: draws,
    "a narrow chain": lambda draws: np.concatenate([draws[:1] / 3, draws[1:]]),
    "a shifted chain": lambda draws: np.concatenate([draws[:1] + 1, draws[1:]]),
    "drift": lambda draws: draws.cumsum(axis=1),
    "heavy tails": lambda draws: 1 / draws,
    "ties": np.round,
    "two values": np.sign,
    "far from zero": lambda draws: 1e40 + 1e30 * draws,
}


def normals(chains, length):
    return np.random.default_rng(0).normal(size=(chains, length, 3))


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("shape", [(4, 1000), (3, 101), (2, 9)])
def test_it_agrees_with_arviz(fault, shape):
    draws = fault(normals(*shape))
    with np.errstate(invalid="ignore"):  # ArviZ divides 0 by 0 where the folded draws are all equal
        theirs = [float(arviz.rhat(draws[:, :, index])) for index in range(3)]
    assert r_hat(draws) == pytest.approx(theirs, rel=1e-10)


def test_a_chain_with_a_third_of_the_spread_shows():
    assert r_hat(FAULTS["a narrow chain"](normals(4, 1000))).min() > 1.1


@pytest.mark.parametrize("later", [lambda half: half + 2, lambda half: half * 5])
def test_one_chain_is_judged_by_its_halves(later):
    first, second = np.split(normals(1, 1000), 2, axis=1)
    assert r_hat(np.hstack([first, second])).max() < 1.01
    assert r_hat(np.hstack([first, later(second)])).min() > 1.2
    # ArviZ refuses one chain. The same one twice has 2/3 of the variance between halves.
    chain = np.hstack([first, later(second)])
    twice = np.array([arviz.rhat(np.tile(chain[:, :, index], (2, 1))) for index in range(3)])
    assert r_hat(chain) == pytest.approx(np.sqrt(1 + 1.5 * (twice**2 - 1)), abs=0.005)


@pytest.mark.parametrize("chains", [1, 4])
def test_constant_draws_agree_and_leave_other_coefficients_alone(chains):
    draws = normals(chains, 100)
    before = r_hat(draws)
    draws[:, :, 0] = 0.1
    assert r_hat(draws)[0] == pytest.approx(1, abs=0.02)
    assert list(r_hat(draws)[1:]) == list(before[1:])


def test_chains_stuck_in_different_places_disagree():
    stuck = np.arange(4.0)[:, None, None] * np.ones((4, 100, 1))
    assert 100 < r_hat(stuck)[0] < np.inf
