"""Forgetting by the clock: each row counts by its own age, however and whenever it arrives."""

import copy
import pickle
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ulmc
from support import parametric, policies
from ulmc.policies.base import engine_of
from ulmc.policies.saving import state
from ulmc.support import times

DAY, START = 86400.0, datetime(2024, 1, 1, tzinfo=UTC).timestamp()
ONE_DAY = timedelta(days=1)
MODELS = {
    "linear": ulmc.Linear(),
    "logistic": ulmc.Logistic(),
    "poisson": ulmc.Poisson(),
    "parametric": parametric.gaussian(2),
    "location": ulmc.GaussianLocation(),
    "sparse": ulmc.Logistic(),
}


def timed(model, half_life=ONE_DAY, **options):
    return ulmc.ThompsonSampling(2, model, half_life=half_life, seed=0, **options)


def context_for(kind):
    return {"location": None, "sparse": {"words": ["red", "hat"]}}.get(kind, np.array([1.0, 0.5]))


def teach(policy, context, rewards, times, size, arm=0):
    """Teach one arm in batches of `size`, or by `update` if that is 1."""
    for first in range(0, len(rewards), size):
        part, when = rewards[first : first + size], times[first : first + size]
        if size == 1:
            policy.update(arm, part[0], context, time=when[0])
        else:
            policy.update_many([arm] * len(part), part, [context] * len(part), times=when)
    return policy


def weight(policy, context=None):
    return policy.summary(context).observations.sum()


def drifting(rows, order):
    """Return rewards whose mean rises from 0.1 to 0.9 over six days, and their times."""
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 6, rows))
    rewards = (rng.random(rows) < 0.1 + 0.8 * days / 6).astype(float)
    picks = {"forward": slice(None), "backward": slice(None, None, -1)}
    chosen = picks.get(order, rng.permutation(rows))
    return rewards[chosen], START + DAY * days[chosen]


@pytest.mark.parametrize("size", [1, 7, 600])
@pytest.mark.parametrize("order", ["forward", "backward", "shuffled"])
@pytest.mark.parametrize("kind", MODELS)
def test_each_row_counts_by_its_age_in_any_order_and_batching(kind, order, size):
    (rewards, times), context = drifting(600, order), context_for(kind)
    policy = teach(timed(MODELS[kind], drift=False), context, rewards, times, size)
    weights = 2 ** ((times - times.max()) / DAY)
    assert weight(policy, context) == pytest.approx(weights.sum(), rel=0.015)
    mean = np.average(rewards, weights=weights)
    # The sparse posterior runs ahead of a trend, as it does with these weights and no half-life.
    tolerance = 0.08 if (kind, order) == ("sparse", "forward") else 0.02
    assert policy.expected_rewards(context)[0] == pytest.approx(mean, abs=tolerance)


@pytest.mark.parametrize("size", [1, 40])
def test_the_posterior_is_the_conjugate_one_with_aged_weights(size):
    rng = np.random.default_rng(0)
    X, y, days = rng.normal(size=(40, 2)), rng.normal(size=40), rng.integers(0, 40, 40) / 8
    model = ulmc.Linear(prior_sd=1, noise_sd=1, intercept=False)
    policy = ulmc.SharedThompsonSampling(model, half_life=ONE_DAY, seed=0)
    for rows in np.arange(40).reshape(-1, size):
        policy.update_many(X[rows], y[rows], times=START + DAY * days[rows])
    w = 2 ** (days - days.max())
    exact = np.linalg.solve(np.eye(2) + X.T * w @ X, X.T * w @ y)
    assert [*policy.expected_rewards(np.eye(2)).values()] == pytest.approx(exact, rel=1e-9)


def test_traffic_to_another_arm_does_not_hasten_forgetting():
    for traffic in (1, 5000):
        policy = timed(ulmc.Logistic())
        policy.update(0, 1, weight=80, time=START)
        teach(policy, None, np.ones(traffic), np.linspace(START + 3 * DAY, START, traffic), 9, 1)
        assert policy.summary().observations[0] == pytest.approx(10)


def test_a_crossed_policy_follows_a_change_of_taste():
    # Each item's rows come in one run, which drift would take for a change in the base rate.
    policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), drift=False, half_life=ONE_DAY, seed=0)
    items, user = [{"genre": "jazz"}, {"genre": "folk"}], {"city": "Oslo"}
    for liked, day, rows in ((1, 12, 50), (0, 0, 500)):
        for index, item in enumerate(items):
            for _ in range(rows):
                policy.update(item, index == liked, context=user, time=START + day * DAY)
    means = policy.expected_rewards(items, context=user)
    assert means[0] < 0.15 < 0.85 < means[1]


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("kind", MODELS)
def test_long_gaps_leave_only_the_prior_and_learning_goes_on(kind, size):
    policy, context = timed(MODELS[kind], timedelta(milliseconds=1)), context_for(kind)
    teach(policy, context, np.ones(100), np.zeros(100), size, arm=1)
    teach(policy, context, np.ones(100), np.arange(100) * 1e7, size)
    teach(policy, context, np.arange(100) % 5 == 0, np.full(100, START), size)
    teach(policy, context, np.ones(100), np.zeros(100), size)
    summary = policy.summary(context)
    assert np.isfinite(summary.to_numpy()).all()
    assert [*summary.observations] == pytest.approx([100, 0], abs=1e-6)
    assert policy.expected_rewards(context)[0] == pytest.approx(0.2, abs=0.03)
    assert 0 < policy.decide(context).probability <= 1


@pytest.mark.parametrize("size", [1, 500])
def test_old_rows_are_folded(size):
    policy = timed(ulmc.Logistic())
    teach(policy, None, np.arange(10_000) % 2, START + np.arange(10_000) * DAY / 50, size)
    assert len(pickle.dumps(policy)) < 100_000


def test_local_times_before_1970_are_read_and_shown():
    moments = np.array(["1965-07-01T12:00", "1965-07-02T12:00"], "datetime64[s]")
    first, second = times.each_seconds(moments)
    assert (times.seconds(moments[0].item()), second - first) == (first, DAY)
    assert times.to_local(first) == datetime(1965, 7, 1, 12)


LOCAL, ZONED = datetime(2024, 7, 2), datetime(2024, 7, 2, 6, tzinfo=timezone(timedelta(hours=2)))
SAME_TIME = [LOCAL, ZONED, date(2024, 7, 2), pd.Timestamp(LOCAL), pd.Timestamp(ZONED)]
SAME_TIME += [np.datetime64(LOCAL, "ns"), np.datetime64("2024-07-02"), int(ZONED.timestamp())]


@pytest.mark.parametrize("column", [None, list, np.array, pd.Series, pa.array, pl.Series])
@pytest.mark.parametrize("moment", SAME_TIME, ids=repr)
@pytest.mark.usefixtures("new_york")
def test_every_type_of_time_means_the_same(moment, column):
    policy = timed(ulmc.Linear(), timedelta(hours=1))
    policy.update(0, 1, time=ZONED.timestamp() - 3600)
    if column is None:
        policy.update(0, 1, time=moment)
    else:
        values = np.array([moment]) if isinstance(moment, np.datetime64) else [moment]
        policy.update_many([0], [1], times=column(values))
    assert policy.summary().observations[0] == pytest.approx(1.5)
    policy.update(0, 1, time=ZONED.timestamp() + 3600)
    assert policy.summary().observations[0] == pytest.approx(1.75)


def test_the_time_is_now_by_default(make):
    for learn in (policies.update, lambda p, x, y: policies.update_many(p, [x], [y])):
        policy, row = make(half_life=pd.Timedelta("1h")), np.ones(3)
        policies.update(policy, row, 1, weight=40, time=datetime.now() - timedelta(hours=2))
        learn(policy, row, 1)
        asked = [row] if policies.is_shared(policy) else row
        assert weight(policy, asked) == pytest.approx(11, rel=0.03)


@pytest.mark.parametrize("half_life", [None, 30])
def test_times_in_order_have_no_effect_without_a_duration(make, half_life):
    plain, given = make(half_life=half_life), make(half_life=half_life)
    rows = np.random.default_rng(0).normal(size=(50, 3))
    policies.update_many(plain, rows, rows[:, 0] > 0)
    policies.update_many(given, rows, rows[:, 0] > 0, times=np.arange(50) * 1e11)
    policies.update(plain, rows[0], 1)
    policies.update(given, rows[0], 1, time=1e13)
    assert policies.future(given) == policies.future(plain)


@pytest.mark.parametrize(
    ("moment", "cause"),
    [
        (START * 1000, "years in the future"),
        (datetime(2204, 1, 1), "years in the future"),
        (-1e30, "years in the past"),
        (np.nan, "missing"),
        (pd.NaT, "missing"),
        (np.datetime64("NaT", "s"), "missing"),
        ("2024-01-01", "datetime or Unix seconds"),
        (ONE_DAY, "datetime or Unix seconds"),
    ],
)
def test_a_bad_time_is_refused_and_changes_nothing(make, moment, cause):
    policy = policies.trained(make(half_life=ONE_DAY), 20)
    before = pickle.dumps(policy)
    with pytest.raises((ValueError, TypeError), match=cause):
        policies.update(policy, np.ones(3), 1, time=moment)
    with pytest.raises(ValueError, match=f"row 1: .*{cause}"):
        policies.update_many(policy, np.ones((2, 3)), [1, 1], times=[START, moment])
    with pytest.raises(ValueError, match="1 times"):
        policies.update_many(policy, np.ones((2, 3)), [1, 1], times=[START])
    assert pickle.dumps(policy) == before


def test_a_time_that_would_erase_the_present_gives_a_warning():
    policy = timed(ulmc.Linear())
    policy.update(0, 1, time=datetime.now() + 9 * ONE_DAY)
    with pytest.warns(RuntimeWarning, match="in the future"):
        policy.update(0, 1, time=datetime.now() + 300 * ONE_DAY)
    policy.half_life, policy.half_life = None, ONE_DAY
    policy.update(0, 1)
    assert weight(policy) == pytest.approx(2)


@pytest.mark.parametrize("size", [1, 2, 50])
@pytest.mark.parametrize("kind", MODELS)
def test_a_refused_reward_does_not_move_the_clock(kind, size):
    context = context_for(kind)
    policy = teach(timed(MODELS[kind]), context, *drifting(30, "forward"), 1)
    before = state(engine_of(policy))
    with pytest.raises(ValueError, match="NaN"):
        teach(policy, context, [1] * (size - 1) + [np.nan], [START + 90 * DAY] * size, size)
    np.testing.assert_equal(state(engine_of(policy)), before)


def test_a_likelihood_that_fails_does_not_move_the_clock():
    def derivative(eta, y):
        if np.any(np.abs(eta) > 50):
            raise ZeroDivisionError
        return y - eta

    model = ulmc.CustomModel(lambda eta, y: -((y - eta) ** 2) / 2, derivative, prior_sd=1)
    policy = teach(timed(model), None, *drifting(30, "forward"), 1)
    before = state(engine_of(policy))
    with pytest.raises(ZeroDivisionError):
        policy.update(0, 1e4, time=START + 90 * DAY)
    np.testing.assert_equal(state(engine_of(policy)), before)


@pytest.mark.parametrize("kind", MODELS)
def test_a_copy_resumes_exactly(kind):
    (rewards, times), context = drifting(200, "forward"), context_for(kind)
    times = times - np.arange(200) % 3 * DAY
    policy = teach(timed(MODELS[kind], timedelta(hours=7.3)), context, rewards[:99], times[:99], 1)
    twin = copy.deepcopy(policy)
    assert twin.half_life == timedelta(hours=7.3)
    for each in (policy, twin):
        teach(each, context, rewards[99:], times[99:], 1)
    np.testing.assert_equal(state(engine_of(twin)), state(engine_of(policy)))


def test_the_half_life_can_change_its_length_and_its_kind():
    policy = timed(ulmc.Linear(), None)
    policy.update(0, 1, weight=64)
    for half_life, day, left in [
        (ONE_DAY, 0, 64),
        (ONE_DAY, 1, 32),
        (np.timedelta64(12, "h"), 2, 8),
        (1, 50, 4),
        (ONE_DAY, 90, 4),
    ]:
        policy.half_life = half_life
        policy.update(1, 1, time=START + day * DAY)
        assert policy.summary().observations[0] == pytest.approx(left)
    for bad in (timedelta(0), -ONE_DAY, "7d", pd.NaT, np.timedelta64("NaT", "s")):
        with pytest.raises((ValueError, TypeError), match="half_life"):
            policy.half_life = bad
    assert policy.half_life == ONE_DAY
