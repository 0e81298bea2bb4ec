import numpy as np
import pandas as pd
import pytest

import ulmc
from ulmc.experiments import problems, registry

RATINGS = pd.DataFrame({"place": list("aabbb"), "stars": [5, 4, 1, 4, 2.5]})


def test_curves_are_the_mean_and_standard_error_over_seeds():
    curves = ulmc.run(RATINGS, arm="place", reward="stars", policies=["ucb"], rounds=30, seeds=3)
    environment = ulmc.RecordedBandit({"a": [5, 4], "b": [1, 4, 2.5]})
    runs = [ulmc.simulate(environment, ulmc.UCB(["a", "b"], seed=s), 30, seed=s) for s in range(3)]
    regrets = np.array([run.regret for run in runs])
    assert list(curves["round"]) == list(range(1, 31))
    np.testing.assert_allclose(curves["regret_mean"], regrets.mean(axis=0))
    np.testing.assert_allclose(curves["regret_se"], regrets.std(axis=0, ddof=1) / 3**0.5, atol=1e-9)


def test_every_named_policy_beats_chance_on_the_standard_problem():
    curves = ulmc.run(policies=list(registry.KINDS), rounds=500, seeds=4)
    final = curves.groupby("policy")["regret_mean"].last()
    assert (final.drop("uniform") < final["uniform"] / 3).all()


def test_a_labelled_table_is_played_once_through_unless_asked(caplog):
    x = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"x": x, "sign": np.where(x > 0, "plus", "minus")})
    curves = ulmc.run(table, label="sign", policies=["ulmc"], seeds=2)
    assert curves["round"].max() == 300
    assert curves["regret_mean"].max() < 40
    assert "seen again" not in caplog.text
    ulmc.run(table, label="sign", policies=["uniform"], seeds=1, rounds=301)
    assert "seen again" in caplog.text


def test_the_standard_problem_has_unit_features_and_the_asked_gaps_and_condition():
    problem = problems.gaussian(0, arms=3, gap=0.5, condition=100)
    _, pull = next(problem.environment.rounds(np.random.default_rng(0)))
    assert [pull(arm)[2] for arm in range(3)] == pytest.approx([1, 0.5, 0])
    assert np.linalg.norm(problem.options["arm_features"], axis=1) == pytest.approx(1)
    assert np.max(problem.model.noise_sd) / np.min(problem.model.noise_sd) == pytest.approx(10)


def test_the_papers_sampler_has_nearly_the_regret_of_exact_sampling():
    curves = ulmc.run(policies=["paper", "exact"], rounds=1000, seeds=100)
    final = curves.groupby("policy")["regret_mean"].last()
    assert final["paper"] / final["exact"] == pytest.approx(1, abs=0.2)
