"""The default model on problems drawn at random. bench/defaults.py plays more of them."""

from functools import cache

import numpy as np
import pytest

from support import league

SEEDS = range(120)


@cache
def score(seed, **settings):
    return league.draw(seed, 4000).score(seed, **settings)


def typical(seeds, **settings):
    return league.typical([score(seed, **settings) for seed in seeds])


def test_the_league_s_score():
    # A log score has an sd of about 0.8, so this mean has a standard error of 7%.
    assert typical(SEEDS) < 0.26
    assert np.mean([score(seed) > 1 for seed in SEEDS]) < 0.04


def test_the_default_exploration_beats_the_textbook_s():
    assert typical(SEEDS[:60]) < 0.9 * typical(SEEDS[:60], explore=1)


def test_drift_pays_where_the_best_arm_changes_and_costs_little_elsewhere():
    changing, steady = (league.seeds_of(kind, SEEDS) for kind in ("reversal", "steady"))
    assert typical(changing) < 0.9 * typical(changing, drift=False)
    assert typical(steady) < 1.3 * typical(steady, drift=False)


# Each ratio below is of forty paired problems, and has a standard error of about 10%.
@pytest.mark.parametrize(
    ("feedback", "twin", "change"),
    [
        ("poor ones late", "all late", "steady"),
        ("poor ones nightly", "all nightly", "steady"),
        ("some lost", "at once", "reversal"),
    ],
)
def test_untidy_feedback_costs_little(feedback, twin, change):
    assert league.cost_of(feedback, twin, league.seeds_of(change, SEEDS), 4000) < 1.35


def test_a_typo_costs_little():
    assert league.cost_of_a_typo(league.seeds_of("steady", SEEDS), 4000) < 1.35


def test_intervals_cover_steady_means():
    # A problem's share has an sd of about 0.12, so these limits are three standard errors out.
    shares = [league.draw(seed, 2000).coverage(seed) for seed in league.seeds_of("steady", SEEDS)]
    assert 0.89 < np.mean(shares) < 0.995
