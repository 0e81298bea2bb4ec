"""What workers learn from waiting decisions, and what becomes of late rewards."""

import datetime

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

import ulmc
from support.serving import Clock, execute, observations
from ulmc.serving import policy_files, provisional
from ulmc.serving.provisional import share_arrived

DAY = 86_400


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def service_of(url, arms="ab", model=None, **settings):
    policy = ulmc.ThompsonSampling(list(arms), model or ulmc.Logistic(), drift=False)
    return ulmc.Service(url, policy, **{"wait": 7 * DAY, "durable": False} | settings)


def play(service, clock, plan, until, amounts=()):
    """Make the planned decisions, each (time, arm, context, delay), and report the rewards due."""
    start, events, amounts = clock.now, [], dict(amounts)
    for index, (moment, arm, context, delay) in enumerate(plan):
        events.append((moment, index, arm, context))
        if delay is not None and moment + delay < until:
            events.append((moment + delay, index, None, None))
    for moment, index, arm, context in sorted(events, key=lambda event: event[0]):
        clock.now = start + moment
        if arm is None:
            service.reward(index, amounts.get(plan[index][1], 1))
        else:
            service.decide(context, id=index, eligible=[arm])
    clock.now = start + until


def visits(rng, count, arm, rate, period, context=None, delay=DAY):
    for moment in rng.uniform(*period, count):
        yield moment, arm, context, rng.exponential(delay) if rng.random() < rate else None


def believed(service, clock, context=None, runs=6):
    """Return a worker's means after some runs of the learner, each of which refines them."""
    for _ in range(runs):
        clock.now += 1
        service.learn()
    return service._follower.published.policy.expected_rewards(context)


def test_the_share_that_has_come_allows_for_young_decisions():
    rng = np.random.default_rng(0)
    delays, watched = rng.exponential(1, 40_000), rng.uniform(0, 4, 40_000)
    seen = delays < watched
    ages = np.array([0.2, 0.5, 1, 2])
    exact = (1 - np.exp(-ages)) / (1 - np.exp(-4))
    # The plain share of the seen delays is up to 0.12 higher.
    assert share_arrived(ages, delays[seen], watched[seen]) == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize("most_silent", [3000, 400])
def test_an_old_arm_and_a_young_one_get_their_rates(url, clock, monkeypatch, most_silent):
    monkeypatch.setattr(provisional, "_MOST_SILENT", most_silent)
    rng = np.random.default_rng(1)
    monkeypatch.setattr("ulmc.serving.records._uniform", rng.random)
    old = visits(rng, 700, "a", 0.5, (0, 6 * DAY))
    young = visits(rng, 900, "b", 0.5, (5 * DAY, 6 * DAY))
    with service_of(url) as service:
        play(service, clock, [*old, *young], 6 * DAY)
        # Zeros in full would give b 0.18, and the weight F alone 0.38. Its standard error is 0.035.
        assert believed(service, clock) == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.08)
        assert observations(service) == 0
        service.publish(service.policy)
        clock.now += 8 * DAY
        assert (service.learn(), observations(service)) == (1600, pytest.approx(1600))
        assert service._follower.published.policy.summary()["observations"].sum() == 1600


def test_each_context_gets_its_own_rate(tmp_path, clock):
    rng = np.random.default_rng(2)
    plan = [*visits(rng, 600, "a", 0.3, (0, 6 * DAY), {"plan": "free"})]
    for name, rate in (("pro", 0.8), ("free", 0.05)):
        plan += visits(rng, 1200, "b", rate, (5 * DAY, 6 * DAY), {"plan": name})
    with service_of(f"sqlite:///{tmp_path}/s.db") as service:
        play(service, clock, plan, 6 * DAY)
        # With one chance for all the rows, this would be near 0.6.
        assert believed(service, clock, {"plan": "pro"}, 12)["b"] == pytest.approx(0.8, abs=0.1)


def test_a_rare_large_amount_is_not_taken_for_a_likely_one(tmp_path, clock):
    rng = np.random.default_rng(5)
    steady = visits(rng, 500, "a", 0.9, (0, 6 * DAY))
    rare = visits(rng, 2000, "b", 0.1, (5 * DAY, 6 * DAY))
    with service_of(f"sqlite:///{tmp_path}/s.db", model=ulmc.Linear()) as service:
        play(service, clock, [*steady, *rare], 6 * DAY, {"b": 6})
        # The standard error of b's mean is 0.07.
        assert believed(service, clock) == pytest.approx({"a": 0.9, "b": 0.6}, abs=0.18)


def test_a_decision_from_the_future_makes_no_worker_forget(url, clock):
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), half_life=datetime.timedelta(days=1))
    with ulmc.Service(url, policy) as service:
        for index in range(40):
            service.reward(service.decide(id=index).id, 1)
        execute(url, "UPDATE ulmc_decisions SET time = time + 3e7 WHERE id = '7'")
        believed(service, clock, runs=1)
        taught = service._follower.published.policy.summary()["observations"].sum()
        assert taught == pytest.approx(39, rel=0.05)


def test_a_slow_arm_that_converts_twice_as_often_wins_in_the_end(tmp_path, clock):
    rng, start, coming, played = np.random.default_rng(3), clock.now, {}, []
    policy = ulmc.ThompsonSampling(["quick", "slow"], ulmc.Logistic())
    with ulmc.Service(f"sqlite:///{tmp_path}/s.db", policy, wait=4 * DAY, durable=False) as service:
        for index in range(3000):
            clock.now = start + index * DAY / 100
            for key in [key for key in coming if coming[key] <= clock.now]:
                service.reward(key, 1)
                del coming[key]
            played.append(service.decide(id=index).arm == "slow")
            if rng.random() < (0.5 if played[-1] else 0.25):
                coming[index] = clock.now + (rng.uniform(2, 3.5) * DAY if played[-1] else 60)
            if index % 50 == 49:
                service.learn()
    assert np.mean(played[-500:]) > 0.8


@pytest.mark.parametrize("settings", [{"rewards": "sum"}, {"default_reward": None}])
def test_a_reward_that_may_be_unfinished_or_untypical_waits(url, clock, settings):
    with service_of(url, model=ulmc.Linear(), wait=100, **settings) as service:

        def taught_after(seconds):
            clock.now += seconds
            service.learn()
            return service._follower.published.policy.summary()["observations"].sum()

        first = [service.decide().id for _ in range(30)]
        clock.now += 50
        for key in first:
            service.reward(key, 2)
        assert taught_after(51) == pytest.approx(30)
        for _ in range(10):
            service.reward(service.decide().id, 1)
        assert taught_after(10) == pytest.approx(30)
        assert taught_after(50) == pytest.approx(40)


def test_waiting_decisions_are_not_taken_for_missing_usage(url, clock):
    policy = ulmc.ThompsonSampling(2, ulmc.Logistic(), limits={"cost": 5})
    with ulmc.Service(url, policy, wait=100) as service:
        for _ in range(60):
            service.reward(service.decide().id, 1)
        clock.now += 1
        service.learn()
        ours = service._follower.published.policy
        assert ours.summary()["observations"].sum() == pytest.approx(60)
        assert ours._engine.layout.core.save()["limits.0.unreported"] == 0


def test_the_sample_reads_only_as_many_rows_as_it_needs(tmp_path):
    with service_of(f"sqlite:///{tmp_path}/s.db") as service:
        plans = []

        @sa.event.listens_for(service._database._engine, "before_cursor_execute")
        def explain(connection, cursor, statement, parameters, *_):
            plans.append(
                str(cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchall())
            )

        service._database._file.close()  # A new connection has the listener.
        provisional._sample(service._database, 0)
    assert len(plans) == 2
    assert all("draw<?)" in plan and "B-TREE" not in plan for plan in plans), plans


def test_workers_learn_what_a_large_file_lacks(url, monkeypatch):
    monkeypatch.setattr(policy_files, "PART_BYTES", 20_000)
    rng, context = np.random.default_rng(4), {"user": "u7", "age": 30}
    policy = ulmc.ThompsonSampling(3, ulmc.Logistic(), drift=False)
    users = [{"user": f"u{index}", "age": rng.normal(40, 9)} for index in range(6000)]
    policy.update_many(rng.integers(3, size=6000), rng.random(6000) < 0.1, users)
    stamp = "SELECT stamp FROM ulmc_policies WHERE name = 'published'"
    with ulmc.Service(url, policy, wait=0, default_reward=1) as service:
        first = execute(url, stamp)
        for _ in range(3):
            for _ in range(20):
                service.decide(context, eligible=[0])
            service.learn()
        assert execute(url, stamp) == first
        policy.update_many([0] * 60, [1] * 60, [context] * 60)
        with ulmc.Service(url) as worker:
            means = worker.policy.expected_rewards(context)
            assert observations(worker, context) == pytest.approx(6060)
        assert means == pytest.approx(policy.expected_rewards(context), abs=0.001)
        for _ in range(1000):
            service.decide(context)
        service.learn()
        assert execute(url, stamp) != first
        assert observations(service, context) == pytest.approx(7060)


def test_status_names_the_arm_whose_rewards_come_late(url, clock):
    quick = [(index, "a", None, 5) for index in range(40)]
    slow = [(index, "b", None, 30 if index % 5 == 0 else 9000) for index in range(40)]
    with service_of(url, wait=600) as service:
        play(service, clock, [*quick, *slow], 10_000)
        service.learn()
        (problem,) = service.status()["problems"]
        assert problem.startswith("80% of the rewards of 'b' came after the wait")
        assert "A wait of 3h" in problem
        log = service.log()
        assert log.late_reward.sum() == 32
        assert (log.reward_time - log.time).dt.total_seconds().max() == 9000


def test_a_policy_that_minimises_skips_a_decision_without_a_reward(url):
    calls = pd.DataFrame({"server": ["near", "far"] * 5, "ms": np.arange(10.0) + 20})
    policy = ulmc.fit(calls, arm="server", reward="ms", model="linear", minimize=True)
    with ulmc.Service(url, policy, wait=0) as service:
        service.decide()
        assert (service.learn(), service.counts()["skipped"]) == (0, 1)
    with ulmc.Service("sqlite://", policy, default_reward=30) as service:
        assert service.settings["default_reward"] == 30
