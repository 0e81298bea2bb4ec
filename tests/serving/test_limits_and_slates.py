"""What a service passes on to its policy besides rewards: usage and slots."""

import numpy as np
import pytest

import ulmc
from support import pages
from support.serving import Server, end_the_wait, eventually
from ulmc.cli import main


def limited():
    return ulmc.ThompsonSampling(["cheap", "dear"], ulmc.Logistic(), limits={"dollars": 2}, seed=0)


def test_workers_keep_to_one_budget(tmp_path):
    url, rng = f"sqlite:///{tmp_path}/s.db", np.random.default_rng(0)
    with ulmc.Service(url, limited()) as first, ulmc.Service(url) as second:
        for _ in range(30):
            for worker in (first, second) * 25:
                decision = worker.decide()
                is_dear = decision.arm == "dear"
                reward = rng.random() < 0.2 + 0.6 * is_dear
                first.reward(decision.id, reward, usage={"dollars": 1 + 4 * is_dear})
            end_the_wait(url)
            assert first.learn() == 50
            assert second.settings["limits"] == {"dollars": 2}
        status = first.status()
        spent = np.mean([usage["dollars"] for usage in first.log().usage])
    # The workers draw from the system's entropy. The mean's sd over runs is 0.025.
    assert spent == pytest.approx(2, abs=0.15)
    account = status["limits"]["dollars"]
    assert (account["limit"], account["mean"]) == (2, pytest.approx(spent))
    assert account["price"] == pytest.approx(0.6 / 4, rel=0.5)


@pytest.mark.parametrize(("rewards", "total"), [("last", 4), ("sum", 5)])
def test_usage_may_come_apart_from_the_reward(url, rewards, total):
    with ulmc.Service(url, limited(), rewards=rewards) as service:
        key = service.decide().id
        assert service.reward(key, usage={"dollars": 1})
        assert service.status()["last_reward"] is None
        assert service.reward(key, 1, usage={"dollars": 4})
        with pytest.raises(ValueError, match="no limit 'euros'"):
            service.reward(key, 0, usage={"euros": 1})
        end_the_wait(url)
        assert not service.reward(key, usage={"dollars": 9})
        assert (service.learn(), service.counts()["late_rewards"]) == (1, 0)
        assert (service.log().reward[0], service.policy.spending()["mean"].item()) == (1, total)


def test_a_decision_without_a_reward_still_counts_against_a_limit(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    with ulmc.Service(url, limited(), default_reward=None) as service:
        service.reward(service.decide().id, 1, usage={"dollars": 1})
        service.reward(service.decide().id, usage={"dollars": 5})
        end_the_wait(url)
        assert service.learn() == service.counts()["skipped"] == 1
    with ulmc.Service(url) as service:
        service.configure(explore=1)  # a new learner has to rebuild the policy
        assert service.status()["limits"]["dollars"]["mean"] == 3


def test_the_status_names_a_limit_that_is_not_met(tmp_path):
    url, policy = f"sqlite:///{tmp_path}/s.db", limited()
    policy.limits = {"dollars": 2, "refusals": 0.1}
    policy.decide()
    policy.update("cheap", 1, weight=2000, usage={"dollars": 3})
    with ulmc.Service(url, policy) as service:
        overspent, silent = service.status()["problems"]
    assert "'dollars', 2, is not met" in overspent
    assert "'refusals', 0.1, has had no usage" in silent


def test_limits_over_http_and_by_command(tmp_path, capsys):
    url = f"sqlite:///{tmp_path}/ulmc.db"
    flags = "--arms", "a", "b", "--limits", "dollars=2", "--every", 0.1
    with Server(*flags, cwd=tmp_path) as server:
        server.call("/decide", {"id": 1})
        assert server.call("/reward", {"id": 1, "usage": {"euros": 3}})[0] == 400
        assert server.call("/reward", {"id": 1, "value": 1, "usage": {"dollars": 3}})[0] == 200
        end_the_wait(url)
        eventually(lambda: server.call("/status")[1]["limits"]["dollars"]["mean"] == 3)
    assert main(["configure", url, "--limits", "dollars=5"]) == main(["status", url]) == 0
    assert "Usage of dollars: limit 5, mean 3" in capsys.readouterr().out


def test_a_service_learns_and_scores_slots_by_itself(tmp_path):
    url, rng = f"sqlite:///{tmp_path}/s.db", np.random.default_rng(0)
    rates = dict(zip(pages.ARMS.tolist(), pages.RATES[0], strict=True))
    with ulmc.Service(url, ulmc.ThompsonSampling(list(rates), ulmc.Logistic())) as service:
        for _ in range(2000):
            for decision, attention in zip(service.slate(k=3), pages.ATTENTION, strict=True):
                if rng.random() < attention * rates[decision.arm]:
                    service.reward(decision.id, 1)
        end_the_wait(url)
        service.learn()
        # The rate's standard error is 0.02. With no slots, it would seem to be 0.21.
        for policy in (service.policy, ulmc.fit(url)):
            assert policy.expected_rewards()["star"] == pytest.approx(0.4, abs=0.09)
    whole = ulmc.evaluate(url, policies={"x": ["star", "good", "fair"]})
    assert whole.estimates.value["x", "dr"] == pytest.approx(0.61, abs=0.13)
    top = ulmc.evaluate(url, policies={"x": "star"})
    assert top.estimates.value["x", "dr"] == pytest.approx(0.4, abs=0.11)
