"""Bad input is refused with its cause, and leaves a policy as it was."""

import contextlib

import numpy as np
import pytest

import ulmc
from support.exact import Moments
from support.policies import (
    future,
    play,
    question,
    separate,
    shared,
    trained,
    update,
    update_many,
)

ROW = [0.5, -1.0, 2.0]
BAD_ROWS = [
    ({"features": [0.5, np.nan, 2.0]}, "NaN|nan"),
    ({"features": [np.inf, 0.0, 2.0]}, "inf"),
    ({"features": [0.5, -1.0, 1e200]}, r"1e\+200"),
    ({"reward": np.nan}, "reward"),
    ({"reward": 1.5}, "reward"),
    ({"reward": -1.0}, "reward"),
    ({"weight": -1.0}, "weight"),
    ({"weight": np.inf}, "weight"),
]


@contextlib.contextmanager
def refused(policy, message, error=ValueError):
    before = future(policy)
    with pytest.raises(error, match=message):
        yield
    assert future(policy) == before


@pytest.fixture(params=[0, 50], ids=["new", "trained"])
def policy(make, request):
    return trained(make(half_life=100), request.param) if request.param else make()


@pytest.mark.parametrize(("bad", "message"), BAD_ROWS)
def test_a_bad_update(policy, bad, message):
    with refused(policy, message):
        update(policy, **{"features": ROW, "reward": 1.0, **bad})


@pytest.mark.parametrize("bad", [bad for bad, _ in BAD_ROWS])
def test_a_batch_with_one_bad_row(policy, bad):
    good = {"features": ROW, "reward": 1.0, "weight": 1.0}
    features, rewards, weights = ([v] * 7 + [bad.get(key, v), v] for key, v in good.items())
    with refused(policy, "row 7"):
        update_many(policy, features, rewards, weights=weights)


@pytest.mark.parametrize(
    "method", ["select", "decide", "rank", "probabilities", "expected_rewards"]
)
def test_a_bad_question(make, method):
    policy = trained(make())
    asked = question(policy, np.random.default_rng(0))
    with refused(policy, "2.*3|3.*2"):
        getattr(policy, method)(asked[..., :2])
    asked.flat[-1] = np.nan
    with refused(policy, "NaN|nan"):
        getattr(policy, method)(asked)


@pytest.mark.parametrize("first", [[1.0, 2.0], {"x": 1.0, "y": 2.0}])
def test_a_refused_first_row_fixes_neither_width_nor_names(make, first):
    policy = make()
    with refused(policy, "reward"):
        update(policy, first, 7.0)
    update(policy, {"other": 1.0}, 1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.update("z", 1.0, ROW), "'z'"),
        (lambda p: p.update("3", 1.0, ROW), "'3'"),
        (lambda p: p.update("a", 1.0), "context"),
        (lambda p: p.update_many(["a", "z"], [1, 1], [ROW, ROW]), "row 1"),
        (lambda p: p.update_many(["a", "b"], [1], [ROW, ROW]), "1.*2|2.*1"),
        (lambda p: p.select(), "context"),
        (lambda p: p.select(ROW, eligible=[]), "eligible"),
        (lambda p: p.select(ROW, eligible=["a", "z"]), "'z'"),
        (lambda p: p.select_many([ROW, [np.nan] * 3]), "row 1"),
        (lambda p: p.decide_many([ROW, [np.nan] * 3]), "row 1"),
        (lambda p: p.rank(ROW, k=-1), "k"),
        (lambda p: p.posterior("z"), "'z'"),
        (lambda p: p.add_arm("a"), "'a'"),
        (lambda p: p.add_arm("z", features=ROW), "features"),
        (lambda p: p.remove_arm("z"), "'z'"),
    ],
)
def test_mistakes_about_arms(call, message):
    policy = trained(separate())
    with refused(policy, message):
        call(policy)


@pytest.mark.parametrize("reward", ["1", None, [1.0, 0.0], 1j])
def test_a_reward_that_is_no_number(policy, reward):
    with refused(policy, "reward", (TypeError, ValueError)):
        update(policy, ROW, reward)


def test_no_candidates():
    policy = trained(shared())
    with refused(policy, "candidate"):
        policy.select(np.zeros((0, 3)))


def test_a_negative_count(make):
    policy = make(ulmc.Poisson())
    with refused(policy, "reward"):
        update(policy, ROW, -1)


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": -1},
        {"explore": 1.5},
        {"half_life": 0},
        {"max_history": -1},
        {"seed": -1},
        {"sampler": ulmc.Exact()},
    ],
)
def test_bad_settings_are_refused_by_name(make, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}|Exact"):
        make(**options)


def test_sizes_that_cannot_fit_are_refused_at_once():
    with pytest.raises(ValueError, match=r"4,?096"):
        separate(ulmc.Logistic(prior_sd=[1.0] * 5000)).select(np.zeros(4097))
    with pytest.raises(ValueError, match="memory"):
        ulmc.ThompsonSampling(100_000, ulmc.Logistic(prior_sd=1)).select(np.zeros(4096))


@pytest.mark.parametrize("factor", [1e10, 1e-10])
@pytest.mark.parametrize(("rounds", "copies"), [(0, 1), (0, 2), (1, 1), (300, 1)])
@pytest.mark.parametrize("model", [ulmc.Logistic(), ulmc.Poisson(), ulmc.Linear()])
def test_a_wild_row_is_refused_or_absorbed(make, model, rounds, copies, factor):
    def regret(seed, wild):
        policy = make(model, seed=seed)
        if rounds:
            play(policy, rounds, seed)
        for _ in range(copies * wild):
            with contextlib.suppress(ValueError):
                update(policy, np.multiply(ROW, factor), 0.0)
        return play(policy, 1000, seed + 100)[1]

    usual, wild = np.mean([[regret(seed, False), regret(seed, True)] for seed in range(6)], axis=0)
    assert wild < 1.5 * usual + 0.01


@pytest.mark.parametrize("factor", [1e3, 1e5, 1e10])
@pytest.mark.parametrize("model", [ulmc.Logistic(), ulmc.Poisson(), ulmc.Linear()])
def test_a_wild_row_leaves_the_other_arms_alone(model, factor):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 3)), rng.integers(2, size=100)

    def draws_of_a_small_arm(factor):
        policy = separate(model)
        for row in range(100):
            policy.update("b" if row % 10 == 0 else "a", y[row], X[row])
            if row == 20:
                with contextlib.suppress(ValueError):
                    policy.update(3, 0.0, np.multiply(ROW, factor))
        return policy.posterior("b").draws

    assert max(Moments.of(draws_of_a_small_arm(1)).errors(draws_of_a_small_arm(factor))) < 0.3
