"""What `sample` returns, its diagnostics, and the input that it refuses."""

import warnings

import numpy as np
import pandas as pd
import pytest

import ulmc

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    import arviz

rng = np.random.default_rng(0)
X = rng.integers(-3, 4, size=(40, 2)).astype(float)
Y = (rng.random(40) < 0.4) * 1.0
FAMILIES = [ulmc.Logistic(), ulmc.Poisson(), ulmc.Linear()]


def sample(model=FAMILIES[0], X=X, y=Y, *, seed=0, **options):
    return ulmc.sample(model, X, y, seed=seed, **options)


def test_a_seed_repeats_and_chains_are_independent():
    draws = sample(draws=2000, chains=3).draws
    assert draws.shape == (3, 2000, 3)
    assert np.array_equal(draws, sample(draws=2000, chains=3).draws)
    other = sample(draws=2000, chains=3, seed=1).draws
    correlations = np.corrcoef(np.vstack([draws, other])[:, :, 0])
    assert np.abs(correlations - np.eye(6)).max() < 0.12
    assert not np.array_equal(sample(seed=None).draws, sample(seed=None).draws)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("sampler", [None, ulmc.ULMC(step_size=0.2, steps=1)])
def test_the_summary_agrees_with_numpy_and_arviz(sampler):
    posterior = sample(sampler=sampler)
    summary, pooled = posterior.summary(), posterior.draws.reshape(-1, 3)
    assert list(summary.index) == list(posterior.names)
    quantiles = np.quantile(pooled, [0.025, 0.5, 0.975], axis=0)
    expected = np.vstack([pooled.mean(axis=0), pooled.std(axis=0), quantiles]).T
    found = summary[["mean", "sd", "q2.5", "q50", "q97.5"]].to_numpy()
    assert found == pytest.approx(expected, rel=1e-3)
    theirs = arviz.summary(posterior.to_arviz(), round_to="none")
    assert summary["mean"].to_numpy() == pytest.approx(theirs["mean"].to_numpy())
    assert summary["ess"].to_numpy() == pytest.approx(theirs["ess_bulk"].to_numpy(), rel=0.15)
    assert summary["r_hat"].to_numpy() == pytest.approx(theirs["r_hat"].to_numpy())


def test_draws_are_thinned_even_where_the_chain_is_slow():
    separable = sample(ulmc.Logistic(prior_sd=20, intercept_sd=20), y=X[:, 0] > 0).summary()
    assert separable["ess"].min() > 1000
    assert separable["r_hat"].max() < 1.01


def test_poor_diagnostics_warn_and_name_a_remedy():
    with pytest.warns(RuntimeWarning, match="draws|steps|step_size"):
        posterior = sample(sampler=ulmc.ULMC(step_size=0.001, steps=1))
    assert posterior.summary()["ess"].max() < 100


def test_a_single_draw_is_returned_but_not_summarised():
    posterior = sample(draws=1, chains=1)
    assert posterior.draws.shape == (1, 1, 3)
    with pytest.raises(ValueError, match="draws"):
        posterior.summary()


def test_a_data_frame_names_the_coefficients():
    posterior = sample(X=pd.DataFrame(X, columns=["age", "price"]), y=pd.Series(Y))
    assert list(posterior.names) == ["intercept", "age", "price"]


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda array: array.astype(np.float32),
        lambda array: array.astype(np.int8),
        lambda array: np.repeat(array, 2, axis=0)[::2],
    ],
)
def test_any_layout_gives_the_draws_of_a_contiguous_copy(convert):
    assert np.array_equal(sample(X=convert(X), y=convert(Y)).draws, sample().draws)


@pytest.mark.parametrize("model", FAMILIES)
@pytest.mark.parametrize("rows", [0, 1, 40])
def test_degenerate_data_give_finite_draws_that_vary(model, rows):
    draws = sample(model, np.ones((rows, 2)), np.zeros(rows)).draws
    assert np.isfinite(draws).all()
    assert (draws.std(axis=1) > 0).all()


@pytest.mark.parametrize("model", FAMILIES)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("where", ["X", "y", "weights"])
def test_a_value_that_is_not_a_usable_number_names_its_row(model, value, where):
    data = {"X": X.copy(), "y": Y.copy(), "weights": np.ones(40)}
    data[where][17] = value
    with pytest.raises(ValueError, match="row 17"):
        sample(model, **data)


@pytest.mark.parametrize(
    ("model", "reward"), [(ulmc.Poisson(), -1), (ulmc.Logistic(), -0.1), (ulmc.Logistic(), 1.5)]
)
def test_an_impossible_reward_names_its_row(model, reward):
    with pytest.raises(ValueError, match="row 17"):
        sample(model, y=np.where(np.arange(40) == 17, reward, Y))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:39]}, "39.*40|40.*39"),
        ({"weights": np.ones(39)}, "39.*40|40.*39"),
        ({"weights": np.where(np.arange(40) == 17, -1, 1)}, "row 17"),
        ({"X": X[:, :, None]}, "shape"),
        ({"model": ulmc.Logistic(prior_sd=[1, 2, 3])}, "prior_sd"),
        ({"draws": 0}, "draws"),
        ({"chains": 0}, "chains"),
        ({"X": np.zeros((40, 4097))}, "4,?096"),
        ({"draws": 10**13}, "memory"),
        ({"X": np.broadcast_to(0.0, (10**10, 100)), "y": np.broadcast_to(0.0, 10**10)}, "memory"),
    ],
)
def test_bad_sizes_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sample(**arguments)
