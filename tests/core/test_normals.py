"""Every tolerance is five standard errors, or a p-value of 1e-5."""

import numpy as np
import pytest
from scipy import stats

COUNT = 2**22
LANES = 16


@pytest.fixture
def z(core):
    return core.normals(COUNT, 1).astype(float)


def test_the_first_six_moments(z):
    power = np.ones(COUNT)
    for order in range(1, 7):
        power *= z
        expected = stats.norm.moment(order)
        error = np.sqrt((stats.norm.moment(2 * order) - expected**2) / COUNT)
        assert abs(power.mean() - expected) < 5 * error, order


def test_the_whole_distribution(z):
    counts, _ = np.histogram(stats.norm.cdf(z), 1000, (0, 1))
    assert stats.chisquare(counts).pvalue > 1e-5


def test_both_tails_out_to_five_sd(core):
    cuts, batches = np.array([3, 4, 4.5, 5]), 16
    tails = np.concatenate([(z := core.normals(COUNT, s))[np.abs(z) > 3] for s in range(batches)])
    for side in (1, -1):
        counts = (side * tails[:, None] > cuts).sum(axis=0)
        low, high = stats.poisson.interval(1 - 1e-5, batches * COUNT * stats.norm.sf(cuts))
        assert np.all((low <= counts) & (counts <= high)), counts


def test_the_radius_is_accurate_to_the_end_of_its_range(core):
    words = np.unique(np.r_[0, np.geomspace(1, 2**32 - 2**20, 4000)].astype(np.uint32))
    angles = np.random.default_rng(0).integers(2**32, size=len(words), dtype=np.uint32)
    radius = np.hypot(*core.box_muller(np.r_[words, angles]).reshape(2, -1).astype(float))
    exact = np.sqrt(-2 * np.log(((words >> 1) + 0.5) / 2**31))
    np.testing.assert_allclose(radius, exact, atol=5e-6)
    assert radius[0] == pytest.approx(6.66, abs=0.005)


def test_the_largest_words_give_finite_normals(core):
    assert np.abs(core.box_muller(np.full(64, 2**32 - 1, np.uint32))).max() < 1e-3


@pytest.mark.parametrize("transform", [np.positive, np.square])
def test_no_two_lanes_or_places_in_a_buffer_are_correlated(z, transform):
    # A row spans the generator's lanes many times over, and both halves of each Box-Muller pair.
    rows = transform(z).reshape(-1, 32 * LANES)
    scores = np.corrcoef(rows.T)[np.triu_indices(rows.shape[1], 1)] * np.sqrt(len(rows))
    assert np.abs(scores).max() < 6  # the largest of 130,816
    assert abs(scores.mean()) < 5 / np.sqrt(len(scores))


def test_neighbouring_seeds_are_independent(core):
    first = np.array([core.normals(32, seed) for seed in range(20_000)], float)
    assert np.abs(first.mean(axis=0)).max() < 5 / np.sqrt(len(first))
    assert np.abs((first[1:] * first[:-1]).mean(axis=0)).max() < 5 / np.sqrt(len(first))


def test_every_instruction_set_gives_the_same_stream_but_for_rounding(core, oldest):
    np.testing.assert_allclose(core.normals(4096, 3), oldest.normals(4096, 3), atol=1e-5)
