"""Ids, sums, a holdout, changes while it runs, and the status."""

import datetime
import json
import time

import numpy as np
import pytest

import ulmc
from support.serving import end_the_wait, eventually, execute, observations
from ulmc.cli import main
from ulmc.serving import policy_files


def policy(arms=("a", "b", "c"), model=None, **settings):
    return ulmc.ThompsonSampling(arms, model or ulmc.Logistic(), seed=0, **settings)


@pytest.fixture
def clock(monkeypatch):
    """A list with the seconds by which the clock is ahead."""
    ahead, real = [0.0], time.time
    monkeypatch.setattr(time, "time", lambda: real() + ahead[0])
    return ahead


@pytest.fixture
def file_url(tmp_path):
    return f"sqlite:///{tmp_path}/service.db"


def test_an_id_keeps_its_decision_until_it_is_pruned(url):
    with ulmc.Service(url, policy()) as service:
        first = service.decide(id="'; --é", eligible=["b"])
        service.remove_arm("b")
        assert service.decide({"x": 1}, id=first.id) == first == ("'; --é", "b", 1)
        end_the_wait(url)
        assert not service.reward(service.decide(id=first.id).id, 1)
        assert (service.learn(), service.prune(0)) == (0, 1)
        assert service.decide(id=first.id).arm != "b"
        slate = service.slate(k=2, id=7)
        assert service.slate(k=1, id="7") == slate
        service.decide(id="taken/1")
        with pytest.raises(ValueError, match="another decision has the id"):
            service.slate(k=2, id="taken")
        assert len(service.log()) == 4


def test_summed_rewards_must_total_a_possible_one(url):
    with ulmc.Service(
        url, policy(model=ulmc.Poisson()), rewards="sum", default_reward=9
    ) as service:
        key = service.decide().id
        assert all(service.reward(key, value) for value in (2, 3, -1))
        with pytest.raises(ValueError, match="sum of the rewards"):
            service.reward(key, -5)
        assert service.log().reward.tolist() == [4]


def test_a_holdout_gets_the_control_and_probabilities_include_it(file_url):
    with ulmc.Service(file_url, policy(), control="c", holdout=0.25, floor=0.3) as service:
        for _ in range(1000):
            service.decide(costs={"b": 9, "c": 9})
        assert service.decide(eligible=["a"]).probability == 1
        log = service.log()[:-1]
    expected = {"a": 0.75 * 0.8, "b": 0.75 * 0.1, "c": 0.25 + 0.75 * 0.1}
    assert log.probabilities[0] == pytest.approx(expected)
    assert log.probability.tolist() == pytest.approx(log.arm.map(expected).tolist())
    # The randomness is the system's, so these allow five standard errors.
    assert log.arm.value_counts(normalize=True).to_dict() == pytest.approx(expected, abs=0.08)
    assert log.holdout.mean() == pytest.approx(0.25, abs=0.07)
    assert set(log.arm[log.holdout]) == {"c"}


def test_a_holdout_gets_a_control_that_the_policy_would_never_choose(file_url):
    with ulmc.Service(file_url, policy(), control="c", holdout=0.5, floor=0) as service:
        assert {service.decide(costs={"b": 9, "c": 9}).arm for _ in range(60)} == {"a", "c"}


def test_the_log_says_what_a_decision_was_made_of(url):
    with ulmc.Service(url, policy(range(100)), control=99) as service:
        service.slate(k=2, id="page", eligible=[1, 2, 3], values={1: 5, 7: 1}, costs={2: 0.5})
        last = service.decide(costs={99: 9})
        log = service.log()
        assert len(service.log(since=log.time[2])) in (0, 1)
        assert len(service.log(until="2020-01-01")) == 0
    first = log.iloc[0]
    assert (first["slate"], first["eligible"]) == ("page", [1, 2, 3])
    assert (first["values"], first["costs"]) == ({1: 5}, {2: 0.5})
    assert [len(chances) for chances in log.probabilities[:2]] == [3, 2]
    assert {99, last.arm} <= log.probabilities[2].keys()
    assert len(log.probabilities[2]) <= 10


def test_configure_reaches_every_worker_and_changes_all_or_nothing(url):
    with ulmc.Service(url, policy()) as service, ulmc.Service(url) as worker:
        service.decide()
        end_the_wait(url)
        service.learn()
        before = service.settings
        for bad in ({"half_life": -1}, {"holdout": 0.5}, {"control": "z"}, {"waiting": 1}):
            with pytest.raises((ValueError, TypeError)):
                service.configure(wait=5, explore=1, **bad)
        assert worker.settings == before
        changes = {"control": "b", "holdout": 1, "default_reward": 1, "half_life": 50}
        service.configure(**changes)
        eventually(lambda: worker.decide().probability == 1)
        assert worker.settings == before | changes
        assert service.log().reward[0] == 0  # as it was learned


def test_publish_keeps_the_log_and_teaches_the_waiting_decisions(url):
    with ulmc.Service(url, policy()) as service, ulmc.Service(url) as other:
        service.decide(eligible=["a"])
        end_the_wait(url)
        assert other.learn() == 1
        service.reward(service.decide(eligible=["a"]).id, 1)
        service.publish(policy(["a", "new"]))
        end_the_wait(url)
        assert (other.learn(), observations(other), other.policy.arms) == (1, 1, ("a", "new"))
        assert len(other.log()) == 2
        with pytest.raises(ValueError, match="a policy with arms"):
            service.publish(ulmc.SharedThompsonSampling(ulmc.Logistic()))


def test_a_policy_that_cannot_be_loaded_is_not_published(url, monkeypatch):
    with ulmc.Service(url, policy()) as service:
        service.decide()
        end_the_wait(url)
        with monkeypatch.context() as patch:
            patch.setattr("ulmc.serving.learner.packed", lambda *_, **__: b"junk")
            with pytest.raises(ValueError, match="not published"):
                service.learn()
    with ulmc.Service(url) as service:
        assert service.learn() == 1


def test_a_large_policy_is_kept_in_parts_and_loaded_aside(url, monkeypatch):
    monkeypatch.setattr(policy_files, "PART_BYTES", 2000)
    with ulmc.Service(url, policy(["old"])) as service, ulmc.Service(url) as worker:
        for arms in (["x"], ["new"]):
            service.publish(policy(arms))
        service.decide()
        eventually(lambda: worker.decide().arm == "new")
    stamps = execute(url, "SELECT DISTINCT stamp FROM ulmc_policy_parts ORDER BY 1")
    assert stamps == execute(url, "SELECT stamp FROM ulmc_policies ORDER BY 1")


def test_a_served_network_has_no_rows(file_url):
    rng, network = np.random.default_rng(0), policy(2, ulmc.Network(ulmc.Logistic(), hidden=8))
    network.update_many([0, 1] * 5000, rng.random(10_000), rng.normal(size=(10_000, 9)))
    with ulmc.Service(file_url, network) as service:
        assert service.policy.expected_rewards([1] * 9) == network.expected_rewards([1] * 9)
    ((size,),) = execute(
        file_url, "SELECT length(data) FROM ulmc_policies WHERE name = 'published'"
    )
    assert size < 700_000


def test_workers_and_learners_follow_a_restored_backup(url):
    with ulmc.Service(url, policy(["old"])) as service:
        service.decide()
        execute(url, "CREATE TABLE backup AS SELECT * FROM ulmc_policies")
        service.publish(policy(["new"]))
        execute(url, "DELETE FROM ulmc_policies")
        execute(url, "INSERT INTO ulmc_policies SELECT * FROM backup")
        eventually(lambda: service.decide().arm == "old")
        end_the_wait(url)
        assert service.learn() == observations(service) == 2


def test_a_worker_keeps_its_policy_if_it_cannot_read_the_new_one(file_url, caplog):
    with ulmc.Service(file_url, policy(["old"])) as service:
        service.decide()  # The first decision also writes to the policy.
        execute(file_url, "UPDATE ulmc_policies SET stamp = 'new', data = x'00'")
        eventually(lambda: service.decide().arm == "old" and "kept the old policy" in caplog.text)


def test_only_settings_that_were_passed_and_differ_get_a_warning(file_url, caplog):
    ulmc.Service(file_url, policy(half_life=9), wait=60, floor=0.1).close()
    ulmc.Service(file_url, policy(["c", "b", "a"]), wait=datetime.timedelta(minutes=1)).close()
    assert not caplog.records
    ulmc.Service(file_url, policy(["z"], half_life=5), wait=600).close()
    assert [record.message.split()[5] for record in caplog.records] == [
        "wait,",
        "half_life,",
        "arms,",
    ]


def serve_for(service, clock, decisions, gap, rate, rng):
    """Return the problems after each decision."""
    problems = []
    for _ in range(decisions):
        key = service.decide().id
        if rng.random() < rate:
            service.reward(key, 1)
        clock[0] += gap
        service.learn()
        problems.append(service.status()["problems"])
    return problems


@pytest.mark.parametrize("gap", [20, 86_400])
def test_status_is_quiet_until_the_reward_feed_dies(file_url, clock, gap):
    rng = np.random.default_rng(0)
    with ulmc.Service(file_url, policy()) as service:
        assert not service.status()["problems"]
        assert not any(serve_for(service, clock, 250, gap, 0.3, rng))
        (problem,) = serve_for(service, clock, 90, gap, 0, rng)[-1]  # 90 take three short waits
        assert "reward feed looks dead" in problem
        status = service.status()
        assert status["lately"]["reward_rate"] < status["before"]["reward_rate"]
        assert sum(status["lately"]["shares"].values()) == pytest.approx(1)
        assert not serve_for(service, clock, 1, gap, 1, rng)[-1]


def test_status_names_a_stopped_learner(url, clock, capsys):
    with ulmc.Service(url, policy(), wait=1) as service:
        service.learn()
        service.decide()
        assert main(["status", url]) == 0
        assert "No problems" in capsys.readouterr().out
        clock[0] += 100
        assert main(["status", url, "--json"]) == 1
        status = json.loads(capsys.readouterr().out)
        assert (status["overdue"], "learner has stopped" in status["problems"][0]) == (1, True)
        service.learn()
        assert not service.status()["problems"]


def test_learning_recovers_from_a_clock_that_was_ahead(url, clock):
    with ulmc.Service(url, policy(half_life=datetime.timedelta(hours=1)), wait=0) as service:
        clock[0] = 86_400
        service.decide()
        service.learn()
        clock[0] = 0
        assert "clock has jumped" in service.status()["problems"][0]
        for _ in range(20):
            service.decide()
        assert (service.learn(), observations(service)) == (20, pytest.approx(21, rel=0.05))


def test_the_commands_change_a_service_and_summarize_it(file_url, tmp_path, capsys):
    ulmc.Service(file_url, policy()).close()
    policy([1, 2]).save(tmp_path / "new.ulmc")
    flags = ["--publish", str(tmp_path / "new.ulmc"), "--add-arm", "3", "--remove-arm", "1"]
    flags += ["--control", "3", "--wait", "2h", "--half-life", "7d", "--default-reward", "none"]
    assert main(["configure", file_url, *flags]) == main(["summary", file_url]) == 0
    assert "arms: 2, 3\nwait: 7200.0\ndefault-reward: none" in capsys.readouterr().out
    with ulmc.Service(file_url) as service:
        assert (service.settings["control"], service.policy.half_life.days) == (3, 7)


def test_a_refused_command_changes_nothing(file_url, capsys):
    ulmc.Service(file_url, policy()).close()
    assert main(["configure", file_url, "--add-arm", "d", "--holdout", "0.1"]) == 2
    assert "needs a `control`" in capsys.readouterr().err
    with ulmc.Service(file_url) as service:
        assert service.policy.arms == ("a", "b", "c")


def test_losing_the_control_gets_a_warning(file_url, caplog):
    with ulmc.Service(file_url, policy(), control="a", holdout=0.1) as service:
        service.remove_arm("a")
    assert "nothing is held out" in caplog.text


@pytest.fixture
def zoned(file_url):
    """A service in which only the nested key geo.zone tells the rewards apart."""
    with ulmc.Service(file_url, policy(["a"])) as service:
        for row in range(60):
            time.sleep(0.02)  # Windows' clock may tick only every 16 ms.
            context = {"geo": {"zone": "xy"[row % 2]}, "size": {"cm": row % 5}}
            service.reward(service.decide(context).id, row % 2)
        service.decide({"size.cm": 3})
        end_the_wait(file_url)
        return file_url, service.log().time


def test_a_fit_chooses_among_nested_keys(zoned):
    def gap(**choice):
        fitted = ulmc.fit(zoned[0], **choice)
        x, y = (fitted.expected_rewards({"geo": {"zone": zone}})["a"] for zone in "xy")
        return y - x

    assert min(gap(features=["geo.zone"]), gap(features=["geo"])) > 0.5
    assert gap(ignore=["geo.zone"]) == 0
    with pytest.raises(ValueError, match="has the key 'citty'"):
        gap(features=["citty"])


def test_a_policy_is_not_scored_on_any_part_of_what_it_learned(zoned, caplog):
    url, times = zoned
    with pytest.raises(ValueError, match="was trained on"):
        ulmc.evaluate(url, policy=ulmc.fit(url), since=times[10], until=times[50])
    # The later decisions spell one key in two ways.
    earlier = ulmc.fit(url, until=times[20])
    assert ulmc.evaluate(url, policy=earlier, since=times[21], success=True).rows == 40
    assert "--success has no effect" in caplog.text
