import math

import numpy as np
import pytest
from scipy import stats

import ulmc


@pytest.mark.parametrize(("population", "size"), [(1, 1), (7, 7), (50, 49), (2**31, 300)])
def test_a_minibatch_has_no_repeats(core, population, size):
    # At a population of 2**31, anything that grew with it would not finish.
    chosen = np.sort(core.subsets(population, size, 200, 0).astype(np.int64), axis=1)
    assert np.all(np.diff(chosen, axis=1) > 0)
    assert chosen.max() < population


def test_every_subset_is_equally_likely(core):
    masks = (1 << core.subsets(9, 4, 100_000, 1)).sum(axis=1)
    _, counts = np.unique(masks, return_counts=True)
    assert len(counts) == math.comb(9, 4)
    assert stats.chisquare(counts).pvalue > 1e-5


def test_a_huge_population_is_drawn_without_modulo_bias(core):
    # Without rejection, one residue in three would come up twice as often as each of the others.
    chosen = core.subsets(3 * 2**30, 1, 60_000, 2).ravel()
    assert stats.chisquare(np.bincount(chosen % 3)).pvalue > 1e-5


@pytest.mark.parametrize("rows", [20, 700])
def test_a_minibatch_gradient_is_unbiased(rows):
    # On a Gaussian the chain's mean is linear in the gradient's, so any bias would move it.
    y = np.sort(np.random.default_rng(0).exponential(size=rows))
    sampler = ulmc.ULMC(
        integrator="exponential", gradient="minibatch", batch_size=3, precondition=False
    )
    found = ulmc.sample(ulmc.GaussianLocation(), None, y, sampler=sampler, draws=20_000, seed=0)
    mean, sd, ess = found.summary().iloc[0][["mean", "sd", "ess"]]
    assert abs(mean - y.sum() / (rows + 1)) < 5 * sd / np.sqrt(ess)
