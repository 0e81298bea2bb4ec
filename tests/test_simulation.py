import numpy as np
import pytest

import ulmc

PARAMETERS, FEATURES = np.random.default_rng(0).normal(size=(2, 3, 4))
GAUSSIAN = ulmc.GaussianBandit(PARAMETERS, FEATURES)


class Scripted:
    """Plays its arms in turn, and keeps what it is told."""

    def __init__(self, *arms):
        self.script, self.told = arms, []

    def select(self, context):
        return self.script[len(self.told) % len(self.script)]

    def update(self, arm, reward, context):
        self.told.append((reward, context))


def test_regret_sums_the_gaps_of_the_arms_played():
    run = ulmc.simulate(ulmc.BernoulliBandit({"a": 1, 7: 0.25, "c": 0}), Scripted(7, "a", "c"), 4)
    assert list(run.arms) == [7, "a", "c", 7]
    assert list(run.regret) == [0.75, 0.75, 1.75, 2.5]
    assert list(run.rewards[1:3]) == [1, 0]


@pytest.mark.parametrize(
    "environment",
    [
        GAUSSIAN,
        ulmc.BernoulliBandit([0.4, 0.6]),
        ulmc.PoissonBandit(PARAMETERS),
        ulmc.RecordedBandit({0: range(9), 1: range(5)}),
        ulmc.LabelledBandit(np.arange(9)[:, None], [0, 1, 2] * 3),
    ],
)
def test_policies_face_the_same_problem_under_one_seed(environment):
    steady, restless, other = Scripted(0), Scripted(0, 1), Scripted(0)
    ulmc.simulate(environment, steady, 1200, seed=1)
    ulmc.simulate(environment, restless, 1100, seed=1)
    ulmc.simulate(environment, other, 1200, seed=2)
    np.testing.assert_equal(steady.told[:1100:2], restless.told[::2])
    assert not np.array_equal([told[0] for told in steady.told], [told[0] for told in other.told])


def test_the_noise_is_not_what_the_same_seed_gives_numpy():
    policy = Scripted(0)
    ulmc.simulate(GAUSSIAN, policy, 1, seed=0)
    assert not np.allclose(policy.told[0][0] - PARAMETERS[0], PARAMETERS[0])


@pytest.mark.parametrize(
    "policy",
    [
        ulmc.ThompsonSampling(3, ulmc.GaussianLocation(), arm_features=FEATURES, seed=0),
        ulmc.ThompsonSampling(3, ulmc.Linear(), arm_features=FEATURES, seed=0),
        ulmc.UCB(3, seed=0),
        ulmc.EpsilonGreedy(3, seed=0),
    ],
)
def test_vector_and_scalar_policies_learn_gaussian_arms(policy):
    at_random = ulmc.simulate(GAUSSIAN, ulmc.Uniform(3, seed=0), 2000, seed=0)
    run = ulmc.simulate(GAUSSIAN, policy, 2000, seed=0)
    assert run.rewards.shape == (2000,)
    assert run.regret[-1] < at_random.regret[-1] / 4


def test_an_environment_may_skip_rounds_and_end():
    class Log:
        arms = ("a", "b")

        def rounds(self, rng):
            for row, logged in enumerate([0, 1, 1, 0]):
                yield row, {logged: ("seen", row, 0.5)}.get

    policy = Scripted("b")
    run = ulmc.simulate(Log(), policy, 10)
    assert policy.told == [("seen", 1), ("seen", 2)]
    assert (list(run.rewards), list(run.regret)) == ([1, 2], [0.5, 1])


@pytest.mark.parametrize(
    ("arm", "rounds", "seed", "cause"),
    [(3, 5, 0, "chose arm 3"), (0, 0, 0, "rounds"), (0, 10**15, 0, "memory"), (0, 5, -1, "seed")],
)
def test_mistakes_are_named(arm, rounds, seed, cause):
    with pytest.raises(ValueError, match=cause):
        ulmc.simulate(GAUSSIAN, Scripted(arm), rounds, seed=seed)
