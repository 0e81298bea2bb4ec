import datetime
import decimal
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ulmc
from support import shop
from support.processes import in_a_fork
from support.serving import end_the_wait, execute, observations
from ulmc.cli import main
from ulmc.policies.base import engine_of
from ulmc.policies.saving import state
from ulmc.serving import learner

LATE_COLUMNS = ["reward_time", "late_reward"]


def policy(arms=("a", 7, 9.99), model=None):
    return ulmc.ThompsonSampling(arms, model or ulmc.Logistic(), seed=0)


def test_the_last_reward_in_time_counts_once(url):
    with ulmc.Service(url, policy(["a"])) as service, ulmc.Service(url) as other:
        twice, never, late = (service.decide() for _ in range(3))
        assert [other.reward(twice.id, value) for value in (0, True)] == [True, True]
        assert service.learn() == 0
        assert service.log().reward.isna().tolist() == [False, True, True]
        end_the_wait(url)
        assert not other.reward(late.id, 1)
        assert (other.learn(), service.learn()) == (3, 0)
        log = service.log()
        assert list(log) == ["id", "time", "arm", "probability", "reward", *LATE_COLUMNS]
        assert log.reward_time.notna().tolist() == [True, False, True]
        assert log.late_reward.fillna(-1).tolist() == [-1, -1, 1]
        assert dict(zip(log.id, log.reward, strict=True)) == {twice.id: 1, never.id: 0, late.id: 0}
        assert observations(service) == 3
        assert {k: n for k, n in service.counts().items() if n} == {"learned": 3, "late_rewards": 1}


def test_the_database_keeps_its_own_settings(url):
    ulmc.Service(url, policy(), default_reward=None).close()
    with ulmc.Service(url, policy(["other"]), wait=0) as service:
        service.decide()
        assert service.reward(service.decide().id, 1)
        end_the_wait(url)
        assert (service.learn(), service.counts()["skipped"]) == (1, 1)
        assert service.policy.arms == ("a", 7, 9.99)


def test_bad_calls_are_refused_and_store_nothing(url):
    with pytest.raises(ValueError, match="no policy yet"):
        ulmc.Service(url)
    with pytest.raises(ValueError, match="default_reward"):
        ulmc.Service(url, policy(), default_reward=-1)
    with ulmc.Service(url, policy()) as service:
        record = service.decide({"x": 1})
        for bad in (2, -1, np.nan, "1", None):
            with pytest.raises((ValueError, TypeError), match="reward"):
                service.reward(record.id, bad)
        for unknown in ("0" * 32, "' OR 1=1 --", "\0", None):
            with pytest.raises(ValueError, match="no decision"):
                service.reward(unknown, 1)
        with ulmc.Service(url) as other, pytest.raises(ValueError, match="'x' must be"):
            other.decide({"x": np.inf})
        assert service.log().reward.isna().tolist() == [True]
    with pytest.raises(ValueError, match="closed"):
        service.learn()
    execute(url, "UPDATE ulmc_settings SET schema_version = 99")
    with pytest.raises(ValueError, match="upgrade ulmc"):
        ulmc.Service(url)


ODD = {
    "'; DROP TABLE ulmc_decisions; --": "naïve \0 \ud800 %s :name",
    7: np.float32(0.1),
    "arm": decimal.Decimal("1.25"),
    "day": datetime.date(2024, 1, 31),
    "tags": {"b", "a"},
    "vector": np.arange(3),
    "values": {1: 2.0},
    "gap": pd.NA,
}
ROWS = [
    ODD,
    pd.Series(ODD),
    pd.DataFrame({"code": pd.Categorical([3]), "x": [1.5]}),
    np.array([1.0, 2]),
    sparse.csr_array(([1.0], [999], [0, 1]), (1, 1000)),
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: type(row).__name__)
def test_a_stored_context_teaches_what_the_original_would(url, row):
    direct = policy(["a"])
    with ulmc.Service(url, direct) as service:
        service.reward(service.decide(row).id, 1)
        end_the_wait(url)
        assert service.learn() == len(service.log()) == 1
        direct.update("a", 1, row)
        assert service.policy.expected_rewards(row) == pytest.approx(direct.expected_rewards(row))


def test_bad_rows_and_removed_arms_block_nothing(url):
    with ulmc.Service(url, policy(model=ulmc.Linear())) as service:
        records = [service.decide([i % 5], eligible=["a"]) for i in range(30)]
        service.decide([1], eligible=[7])
        execute(url, f"UPDATE ulmc_decisions SET context = '{{' WHERE id = '{records[3].id}'")
        service.remove_arm(7)
        service.add_arm("new")
        with pytest.raises(ValueError, match="already"):
            service.add_arm("new")
        assert service.decide([1], eligible=["new"]).arm == "new"
        end_the_wait(url)
        assert service.learn() == observations(service, [0]) == 30
        counts = service.counts()
        assert (counts["refused"], counts["arm_removed"], len(service.log())) == (1, 1, 32)


def test_a_decision_is_forgotten_by_its_own_time(url):
    fading = ulmc.ThompsonSampling(1, ulmc.Logistic(), half_life=datetime.timedelta(seconds=1000))
    with ulmc.Service(url, fading) as service:
        for _ in range(2):
            service.decide()
            end_the_wait(url)
        assert (service.learn(), observations(service)) == (2, pytest.approx(1.5, rel=0.05))


def test_a_worker_picks_up_a_new_policy_by_itself(url):
    with ulmc.Service(url, policy(["old"])) as service, ulmc.Service(url) as worker:
        worker.decide()
        service.add_arm("new")
        service.remove_arm("old")
        time.sleep(1.1)
        assert worker.decide().arm == "new"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_every_worker_has_its_own_randomness(url):
    def choices(service):
        return str([service.decide().arm for _ in range(40)])

    with ulmc.Service(url, policy()) as first, ulmc.Service(url) as second:
        found = {choices(first), choices(second)}
        found |= {in_a_fork(lambda: choices(first)) for _ in range(2)}
        assert (len(found), len(first.log())) == (4, 160)


def test_workers_get_few_rows_and_a_new_learner_replays_what_no_checkpoint_has(url):
    rng, trained = np.random.default_rng(0), policy(range(2))
    trained.update_many(
        rng.integers(2, size=20_000), rng.random(20_000), rng.normal(size=(20_000, 9))
    )
    row = np.ones(9)
    with ulmc.Service(url, trained) as service:
        assert len(pickle.dumps(service.policy)) < len(pickle.dumps(trained)) / 50
        assert service.policy.expected_rewards(row) == trained.expected_rewards(row)
        for _ in range(3):
            with ulmc.Service(url) as fresh:
                fresh.decide(row)
                end_the_wait(url)
                assert fresh.learn() == 1
        versions = dict(execute(url, "SELECT name, version FROM ulmc_policies"))
        assert versions == {"checkpoint": 0, "published": 3}
        service.decide(row)
        assert (service.prune(2000), service.prune(0), len(service.log())) == (0, 3, 1)
    end_the_wait(url)
    with ulmc.Service(url) as service:
        assert (service.learn(), observations(service, row)) == (1, 20_004)


def test_a_served_network_learns_a_curve_across_restarts(url):
    rng = np.random.default_rng(0)
    ulmc.Service(url, policy(2, ulmc.Network(ulmc.Logistic()))).close()
    for _ in range(4):
        with ulmc.Service(url) as service:
            for a, b in rng.normal(size=(150, 2)):
                decision = service.decide({"a": a, "b": b, "city": "Oslo"})
                service.reward(decision.id, decision.arm == (a * b > 0))
            end_the_wait(url)
            assert service.learn() == 150
    with ulmc.Service(url) as service:
        for a, b in [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
            means = service.policy.expected_rewards({"a": a, "b": b, "city": "Oslo"})
            assert means[a * b > 0] > 0.7 > means[a * b < 0]


def test_a_learner_that_comes_second_learns_nothing_twice(url, monkeypatch):
    with ulmc.Service(url, policy()) as slow, ulmc.Service(url) as quick:
        for _ in range(5):
            slow.decide()
        end_the_wait(url)
        pack = learner.packed

        def overtaken(*arguments, **options):
            monkeypatch.setattr(learner, "packed", pack)
            assert quick.learn() == 5
            return pack(*arguments, **options)

        monkeypatch.setattr(learner, "packed", overtaken)
        assert slow.learn() == 0
        slow.decide()
        execute(url, "UPDATE ulmc_decisions SET time = 0 WHERE batch = 0")  # older than the learned
        assert (slow.learn(), observations(slow)) == (1, 6)


def test_the_commands_learn_and_evaluate(url, capsys):
    with ulmc.Service(url, policy(["y", "z"])) as service:
        for index in range(300):
            record = service.decide({"arm": f"level {index % 2}"}, floor=1)
            service.reward(record.id, (record.arm == "z") == index % 2)
        end_the_wait(url)
        assert "context.arm" in service.log()
        assert [main([command, url]) for command in ("learn", "evaluate")] == [0, 0]
    printed = capsys.readouterr().out
    assert "Learned 300 decisions" in printed
    assert "ulmc earns more than logging" in printed


def test_a_shared_policy_serves_slates(url):
    rng = np.random.default_rng(0)
    items = [shop.item(rng, number) for number in range(4)]
    with ulmc.Service(url, ulmc.SharedThompsonSampling(ulmc.Logistic())) as service:
        catalogue = service.policy.catalogue(items)
        for _ in range(700):
            for record in service.slate(catalogue, k=2, context=shop.user(rng), floor=1):
                service.reward(record.id, record.arm == 2)
        end_the_wait(url)
        assert service.learn() == 1400
        means = service.policy.expected_rewards(items, context=shop.user(rng))
        assert max(means, key=means.get) == 2
        assert {"slot", "city", "genre", "candidate.id"} <= set(service.log())
    assert "ulmc earns more than logging" in str(ulmc.evaluate(url))


def test_calls_fail_while_the_database_is_down_and_work_again(postgres, administer):
    name = postgres.partition("?")[0].rpartition("/")[2]
    with ulmc.Service(postgres, policy()) as service:
        record = service.decide()
        administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        administer(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        for call in (service.decide, service.learn, lambda: service.reward(record.id, 1)):
            with pytest.raises(ConnectionError, match="cannot use the database"):
                call()
        administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert service.reward(service.decide().id, 1)


def test_outliers_in_a_batch_are_learned(url):
    with ulmc.Service(url, policy()) as service:
        for index in range(150):
            service.decide(context=[1e12 if index in (70, 71) else index % 3])
        end_the_wait(url)
        assert (service.learn(), observations(service, [1])) == (150, pytest.approx(150))


def test_two_rows_of_a_batch_that_the_policy_cannot_take_are_both_refused(url):
    fussy = ulmc.CustomModel(
        lambda eta, y: np.where(y == 7, -np.inf, -((y - eta) ** 2) / 2), lambda eta, y: y - eta
    )
    with ulmc.Service(url, policy(model=fussy)) as service:
        for index in range(150):
            service.reward(service.decide().id, 7 if index in (70, 71) else index % 2)
        end_the_wait(url)
        assert (service.learn(), service.counts()["refused"]) == (148, 2)


def test_a_fault_in_the_user_s_model_uses_up_no_decision(url):
    def gradient(theta, X, y):
        return (y - theta)[:, None] if mended else None + 1

    own = policy(model=ulmc.ParametricModel(1, gradient, lambda theta, X: theta.repeat(len(X))))
    with ulmc.Service(url, own) as service:
        mended = False
        service.decide()
        end_the_wait(url)
        with pytest.raises(TypeError):
            service.learn()
        mended = True
        assert service.learn() == 1
    with pytest.raises(ValueError, match=r"Service\(url, policy\)"):
        ulmc.Service(url)


def test_a_newcomer_shares_the_traffic_while_its_rewards_wait(url):
    rng = np.random.default_rng(0)
    with ulmc.Service(url, ulmc.ThompsonSampling(["old"], ulmc.Logistic(), seed=0)) as service:
        for _ in range(300):
            service.reward(service.decide().id, float(rng.random() < 0.3))
        end_the_wait(url)
        service.learn()
        service.add_arm("new")
        # A worker that has made no decision yet knows of the others' from the learner.
        with ulmc.Service(url) as worker:
            assert 0.2 < worker.policy.probabilities()["new"] < 0.7


def test_a_worker_counts_its_own_decisions_until_the_next_policy(url):
    policy = ulmc.ThompsonSampling(["old", "new"], ulmc.Logistic(), seed=0)
    policy.update_many(["old"], [0.3], weights=[30])
    with ulmc.Service(url, policy) as service:
        service.decide(eligible=["old"])
        end_the_wait(url)
        service.learn()
        assert service.policy.probabilities()["new"] > 0.9
        last = [service.decide() for _ in range(300)][-1]
        assert 0.3 < last.probability < 0.7


@pytest.mark.parametrize("change", ["wait", "arms"])
def test_a_replay_counts_the_waiting_decisions_as_the_first_learner_did(url, change):
    rng, trained = np.random.default_rng(0), policy(range(3))
    trained.limits = {"dollars": 1}
    # So many rows put off the next checkpoint.
    trained.update_many(rng.integers(3, size=9000), rng.random(9000), rng.normal(size=(9000, 9)))
    with ulmc.Service(url, trained) as service:
        for arm in range(30):
            service.decide(np.ones(9), eligible=[arm % 3])
        if change == "arms":
            service.remove_arm(2)
        end_the_wait(url)
        service.decide(np.ones(9))
        service.learn()
        if change == "wait":
            service.configure(wait=10**9)
        with ulmc.Service(url) as other:
            _, replayed = other._learner._take_policy()
        _, first = service._learner._take_policy()
        assert engine_of(replayed).waiting_elsewhere == engine_of(first).waiting_elsewhere
        counts = [state(engine_of(each))[1]["limits.decisions"] for each in (replayed, first)]
        assert counts[0] == counts[1]
