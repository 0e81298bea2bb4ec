"""Limits on mean usage, against the linear programme that knows the truth."""

import copy
import pickle

import numpy as np
import pytest

import ulmc
from support import rationing
from support.policies import ARMS, is_shared
from support.rationing import DOLLARS, LIMITS, optimum, policy, run

HARD = {"kind": "hard"}


@pytest.fixture(scope="module")
def trained():
    learner = policy()
    return learner, run(learner, 6000, batch=10)


def test_two_limits_that_both_bind_earn_nearly_the_optimum(trained):
    learner, rounds = trained
    best = optimum(*LIMITS.values())
    assert best < min(optimum(1, 0.05), optimum(0.0008, 1)) - 0.01
    quality, dollars, refusals = rounds.mean(axis=0)
    assert quality > 0.95 * best
    assert dollars < 1.03 * LIMITS["dollars"]
    # The policy answers to the refusals that happened, whose mean has a standard error of 0.003.
    assert refusals < LIMITS["refusals"] + 0.009
    spending = learner.spending()
    assert list(spending) == ["limit", "mean", "price"]
    assert (spending["mean"] < 1.03 * spending["limit"]).all()


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_unit_does_not_matter(unit):
    rng = np.random.default_rng(0)
    learner = ulmc.ThompsonSampling(2, ulmc.Logistic(), limits={"x": 2 * unit}, seed=0)
    arms = []
    for _ in range(100):
        chosen = np.array([learner.decide().arm for _ in range(10)])
        rewards = rng.random(10) < 0.2 + 0.6 * chosen
        learner.update_many(chosen, rewards, usages={"x": (1 + 4 * chosen) * unit})
        arms += list(chosen)
    assert np.mean(arms) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("has_usages", [False, True])
def test_after_a_warm_start_the_cheap_arms_are_found_and_no_debt_is_owed(has_usages):
    rng = np.random.default_rng(0)
    costs, rates = np.geomspace(0.1, 50, 18), np.linspace(0.4, 0.9, 18)
    learner = ulmc.ThompsonSampling(18, ulmc.Logistic(), limits={"x": 1}, seed=0)
    arms = rng.integers(18, size=3000)
    usages = {"x": costs[arms]} if has_usages else None
    learner.update_many(arms, rng.random(3000) < rates[arms], usages=usages)
    spent = []
    for _ in range(1000):
        arm = learner.decide().arm
        learner.update(arm, rng.random() < rates[arm], usage={"x": costs[arm]})
        spent.append(costs[arm])
    assert np.mean(spent) == pytest.approx(1, abs=0.1)


def play_two(make, usages, rounds, reported=(1, 1)):
    """Return the choices between a cheap arm and a better one, under a limit of 1."""
    rng = np.random.default_rng(0)
    learner = make(limits={"x": 1})
    candidates = [{"name": "cheap"}, {"name": "dear"}]
    chosen = []
    for _ in range(rounds):
        if is_shared(learner):
            index = learner.decide(candidates).arm
        else:
            index = ARMS.index(learner.decide(eligible=ARMS[:2]).arm)
        usage = {"x": usages[index]} if rng.random() < reported[index] else None
        played = candidates[index] if is_shared(learner) else ARMS[index]
        learner.update(played, rng.random() < (0.5, 0.8)[index], usage=usage)
        chosen.append(index)
    return learner, np.array(chosen)


def test_a_choice_that_never_reports_gets_only_the_floor_until_it_does(make, caplog):
    learner, chosen = play_two(make, (0.2, 5), 1500, reported=(1, 0))
    assert 20 < chosen.sum() < 100
    assert caplog.text.count("does not report its usage of 'x'") == 1
    candidates = [{"name": "cheap"}, {"name": "dear"}]
    for _ in range(5):
        learner.update(candidates[1] if is_shared(learner) else "b", 1, usage={"x": 0})
    if is_shared(learner):
        assert learner.probabilities(candidates)[1] > 0.5
    else:
        assert learner.probabilities(eligible=ARMS[:2])["b"] > 0.5


def test_a_usage_that_is_only_sampled_silences_no_choice(make, caplog):
    _, chosen = play_two(make, (0.2, 0.5), 1500, reported=(0.2, 0.2))
    assert chosen[500:].mean() > 0.9
    assert caplog.text == ""


def test_a_limit_without_any_report_gets_a_notice(caplog):
    learner = policy({"dollars": 1})
    learner.update_many([1] * 1000, [1] * 1000, usages={"dollars": np.full(1000, np.nan, "f4")})
    assert caplog.text.count("has had no usage reported") == 1


def test_the_default_floor_keeps_to_the_limit():
    learner = ulmc.ThompsonSampling(2, ulmc.Logistic(), limits={"x": 1}, seed=0)
    learner.update_many([0, 1] * 50, [1, 0] * 50, usages={"x": [0.5, 5000] * 50})
    assert 0 < 5000 * learner.probabilities()[1] < 0.15
    assert learner.probabilities(floor=0.1)[1] == pytest.approx(0.05)


def test_a_newcomer_does_not_get_all_the_traffic_under_a_binding_limit():
    learner = ulmc.ThompsonSampling(2, ulmc.Logistic(), limits={"x": 1}, seed=0)
    learner.update_many([0, 1] * 500, [0, 1, 1, 1, 0, 0, 0, 0] * 125, usages={"x": [0.5, 2] * 500})
    learner.add_arm(2)
    chosen = np.array(learner.select_many(600))
    assert 0.1 < np.mean(chosen[100:] == 2) < 0.7


def test_a_hopeless_arm_does_not_blur_the_choice_among_the_others():
    learner = policy({"x": 3})
    learner.update_many(
        range(4), [0.3, 0.6, 0.9, 0.5], weights=[1e4] * 4, usages={"x": [1, 2, 9, 1]}
    )
    assert learner.probabilities(costs={3: 100})[0] < 0.01


def test_usage_may_come_late_or_never():
    rounds = run(policy({"dollars": 0.0006}), 6000, batch=200, reported=0.3)
    assert rounds[:, 1].mean() == pytest.approx(0.0006, rel=0.07)


def test_a_limit_that_does_not_bind_changes_no_decision():
    assert (run(policy({"dollars": 1}), 400, batch=5) == run(policy(None), 400, batch=5)).all()


def test_a_limit_out_of_reach_gives_the_least_usage_and_one_notice(caplog):
    rounds = run(policy({"dollars": 1e-5}), 1500, batch=10)
    assert rounds[-500:, 1].mean() < 1.2 * DOLLARS[:, 0].mean()
    assert caplog.text.count("cannot be met") == 1


def test_a_changed_limit_takes_effect_without_a_burst():
    learner = policy({"dollars": 1})
    run(learner, 1000, batch=10)
    for limit in (0.0004, 0.0007):
        learner.limits = {"dollars": limit}
        assert run(learner, 400, batch=10)[:, 1].mean() == pytest.approx(limit, rel=0.15)
    learner.limits = None
    assert learner.spending().empty
    assert run(learner, 200, batch=10)[:, 1].mean() > 0.0012


def test_a_decision_is_drawn_with_the_probability_that_it_reports(trained):
    learner = copy.deepcopy(trained[0])
    options = {"eligible": [0, 1, 3], "costs": {3: 0.01}, "floor": 0.1}
    surprise, variance = np.zeros(3), np.zeros(3)
    for _ in range(1500):
        chances = learner.probabilities(HARD, **options)
        arm, probability = learner.decide(HARD, **options)
        assert probability == chances[arm]
        own = np.array(list(chances.values()))
        surprise += np.equal(list(chances), arm) - own
        variance += own * (1 - own)
    assert (np.abs(surprise) < 4 * np.sqrt(variance)).all()


def test_a_saved_policy_goes_on_alike(trained):
    learner = copy.deepcopy(trained[0])
    twin = pickle.loads(pickle.dumps(learner))
    assert twin.limits == LIMITS
    assert (run(learner, 100, batch=5) == run(twin, 100, batch=5)).all()


def test_arms_come_and_go(trained):
    learner = copy.deepcopy(trained[0])
    learner.remove_arm(0)
    learner.add_arm("free")
    for _ in range(100):
        learner.update("free", 1, HARD, usage={"dollars": 0, "refusals": False})
    assert learner.probabilities(HARD)["free"] > 0.9


def test_a_shared_policy_learns_a_candidates_usage():
    rng = np.random.default_rng(0)
    learner = ulmc.SharedThompsonSampling(ulmc.Logistic(), limits={"dollars": 3}, seed=0)
    sizes = []
    for _ in range(1000):
        candidates = [{"size": size} for size in rng.uniform(0, 2, 5)]
        chosen = candidates[learner.decide(candidates, context=HARD).arm]
        sizes.append(chosen["size"])
        usage = {"dollars": np.exp(sizes[-1])}
        learner.update(chosen, rng.random() < sizes[-1] / 2, context=HARD, usage=usage)
    assert np.exp(sizes).mean() == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("usage", "cause"),
    [({"dolars": 1}, "no limit 'dolars'"), ({"dollars": np.inf}, "dollars"), (3, "mapping")],
)
def test_bad_usage_changes_nothing(usage, cause):
    learner = rationing.policy()
    run(learner, 20)
    before = pickle.dumps(learner)
    with pytest.raises((ValueError, TypeError), match=cause):
        learner.update(0, 1, HARD, usage=usage)
    with pytest.raises(ValueError, match=cause):
        learner.update_many([0, 1], [1, 1], [HARD] * 2, usages=[None, usage])
    assert pickle.dumps(learner) == before


@pytest.mark.parametrize("limits", [{"x": -1}, {"x": np.nan}, {1: 1}, 0.5])
def test_bad_limits_are_refused(limits):
    with pytest.raises((ValueError, TypeError), match="limit"):
        policy(limits)
