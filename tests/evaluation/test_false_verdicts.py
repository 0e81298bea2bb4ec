"""Logs whose rows are not independent, or whose features came after the choice."""

import numpy as np
import pandas as pd
import pytest

import ulmc
from support import equal_arms


def verdict(evaluation):
    return evaluation.conclusions[-1]


@pytest.mark.parametrize("kind", equal_arms.KINDS)
def test_equal_arms_seldom_get_a_winner_and_a_true_lift_does(kind):
    # At 5%, 6 or more of 30 come once in 300. Taking rows as independent gives over a third.
    assert sum(equal_arms.names_a_winner(kind, seed, 0) for seed in range(30)) < 6
    assert equal_arms.names_a_winner(kind, 0, 0.12)


def test_a_later_outcome_is_named_with_the_estimate_that_adjusts_for_it():
    log, options = equal_arms.later_outcome(np.random.default_rng(0), 0.12)
    found = ulmc.evaluate(log, **options)
    assert "earns more" in verdict(found)
    assert "only if the split was random: 'minutes'" in verdict(found)
    (warning,) = found.warnings
    assert "adjusts for it: always new less always old is +0." in warning
    clean = ulmc.evaluate(log, **options, ignore="minutes")
    assert found.differences.equals(clean.differences)


@pytest.mark.parametrize("name", ["user_id", "visitor"])
def test_a_repeating_id_is_the_unit_by_default(name, caplog):
    log, options = equal_arms.users(np.random.default_rng(0), 0)
    log = log.rename(columns={"user_id": name})
    found = ulmc.evaluate(log, **options)
    assert f"column {name!r} repeats" in caplog.text
    assert found.differences.equals(ulmc.evaluate(log, **options, unit=name).differences)


def test_arms_that_ran_on_other_dates_get_no_verdict():
    rng = np.random.default_rng(0)
    days = rng.integers(30, size=3000)
    log = pd.DataFrame({"arm": np.where(days < 15, "old", "new")})
    log["day"] = (pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D")).astype(str)
    log["click"] = rng.random(3000) < 0.1 + days / 100
    found = ulmc.evaluate(log, arm="arm", reward="click", propensity="observed")
    assert "cannot tell" in verdict(found)
    assert "'day'" in found.warnings[0]


def test_eight_rules_on_equal_arms_seldom_get_any_winner():
    rules = {f"rule {n}": lambda rows, n=n: 1 * (rows[f"x{n}"] > 0) for n in range(8)}
    claims = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        log = pd.DataFrame(rng.normal(size=(600, 8))).add_prefix("x")
        log = log.assign(arm=rng.integers(2, size=600), click=rng.integers(2, size=600))
        found = ulmc.evaluate(log, **equal_arms.OPTIONS, policies=rules)
        claims += " earns " in " ".join(found.conclusions)
    assert claims < 4  # At 5%, more come once in 60. Judging each pair at 95% gives over half.
