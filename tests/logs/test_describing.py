"""The options that describe a log, and a service's URL as one."""

import time

import numpy as np
import pandas as pd
import pytest

import ulmc
from support.serving import end_the_wait, execute, observations
from ulmc.cli import main

ROLES = {"arm": "arm", "reward": "reward"}


def means(log, **options):
    return ulmc.fit(pd.DataFrame(log), **ROLES, **options).expected_rewards()


def test_a_total_out_of_so_many_is_their_mean():
    log = {"arm": [*"aabb"], "reward": [500, 0, 100, 300], "n": [10_000, 0, 5000, 5000]}
    policy = ulmc.fit(pd.DataFrame(log), **ROLES, out_of="n")
    assert (policy.model, policy.summary().observations.sum()) == (ulmc.Logistic(), 20_000)
    assert policy.expected_rewards() == pytest.approx({"a": 0.05, "b": 0.04}, abs=0.005)
    with pytest.raises(ValueError, match=r"row 1: .*has a total there"):
        means(log | {"reward": [500, 3, 100, 300]}, out_of="n")


@pytest.mark.parametrize(
    ("cells", "success"),
    [(["Joined", "left", None, "paid"], ["joined", "paid"]), (["12:00", None, "NA", "x"], True)],
)
def test_words_and_filled_cells_are_rewards(cells, success):
    log = {"arm": [*"abba"] * 100, "reward": cells * 100}
    assert means(log, success=success) == pytest.approx({"a": 1, "b": 0}, abs=0.03)
    with pytest.raises(ValueError, match="never holds 'joind'"):
        means(log, success="joind")


def test_a_row_without_an_arm_is_skipped_with_a_notice(caplog):
    assert list(means({"arm": [*"ab" * 5, None], "reward": 1})) == ["a", "b"]
    assert "row 10: column 'arm' is empty: skipped 1 row" in caplog.text


@pytest.mark.parametrize(
    "times",
    [
        [20250130, 20250131, 20250201],
        [45687, 45688.5, 45689],
        ["2025-01-30 12:00:00 UTC", "2025-01-31 12:00:00 UTC", "2025-02-01 15:00:00 UTC"],
        [1738238400000, 1738324800000, 1738422000000],
    ],
)
def test_a_period_is_cut_out_whatever_form_its_times_have(times):
    log = {"arm": [*"abc"], "reward": 1, "at": times}
    assert list(means(log, time="at", since="2025-01-31", until="2025-02-01")) == ["b"]
    with pytest.raises(ValueError, match="need the column --time"):
        means(log, since="2025-01-31")


def test_values_costs_and_an_observed_split(tmp_path, capsys):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"arm": rng.choice([5, 15], 4000, p=[0.8, 0.2])})
    log["reward"] = rng.random(4000) < np.where(log.arm == 5, 0.3, 0.2)
    found = ulmc.evaluate(
        log, **ROLES, propensity="observed", values={5: 5, "15": 15}, costs={5: 1}
    )
    for arm, truth in ((5, 0.5), (15, 3)):
        _, low, high, _ = found.estimates.loc[f"always {arm}", "dr"]
        assert truth - 0.8 < low < truth < high < truth + 0.8
    assert "always 15 earns more than always 5" in str(found)

    ulmc.fit(log, **ROLES).save(path := str(tmp_path / "policy"))
    (tmp_path / "rows.csv").write_text('note\n"a\rb"\n', newline="")
    flags = ["--values", "5=5", "15=15", "--keep", "note", "--floor", "0"]
    assert main(["decide", path, str(tmp_path / "rows.csv"), *flags]) == 0
    assert capsys.readouterr().out.endswith('"a\rb",15,1.0\n')
    assert main(["summary", path, "--costs", "7=1"]) == 2
    assert "unknown arm '7'" in capsys.readouterr().err


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/service.db"


def test_a_service_is_judged_by_its_values_among_its_eligible_arms(url):
    rng, chances = np.random.default_rng(0), {5: 0.4, 15: 0.2, 99: 0.5}
    with ulmc.Service(url, ulmc.ThompsonSampling(chances, ulmc.Logistic()), floor=1) as service:
        for index in range(2000):
            eligible = [5, 15] if index % 10 else [99]
            record = service.decide(eligible=eligible, values={5: 2, 15: 14}, costs={99: 0.5})
            service.reward(record.id, rng.random() < chances[record.arm])
        end_the_wait(url)
        exported = ulmc.fit(service.log(), **ROLES, propensity="probability")
        assert exported.posterior(5, draws=1).names == ("intercept",)
    found = ulmc.evaluate(url)
    # The choices are the system's random ones, so this allows five standard errors.
    expected = {"always 5": 0.72, "always 15": 2.52, "uniform": 1.62, "ulmc": 2.52}
    assert found.estimates.xs("dr", level=1).value[[*expected]].to_dict() == pytest.approx(
        expected, abs=0.8
    )
    assert "always 15 earns more than always 5" in str(found)
    assert not found.warnings


def test_a_bad_week_is_undone_and_nothing_is_learned_twice(url):
    start = ulmc.ThompsonSampling(["a", "b"], ulmc.Poisson(), max_history=500)
    with ulmc.Service(url, start) as service:
        for reward in (3, 0):
            for user in range(50):
                service.reward(service.decide({"user_id": user}, eligible=["a"]).id, reward)
            execute(url, "UPDATE ulmc_decisions SET time = time - 7 * 86400")
        good = ulmc.fit(url, until=time.time() - 10 * 86400)
        assert (good.arms, good.model, good.max_history) == (("a", "b"), ulmc.Poisson(), 500)
        assert good.expected_rewards({"user_id": 3})["a"] == pytest.approx(3, abs=0.3)
        with pytest.raises(ValueError, match="trained on decisions"):
            ulmc.evaluate(url, policy=good)
        service.publish(good)
        assert (service.learn(), observations(service)) == (50, pytest.approx(100))
