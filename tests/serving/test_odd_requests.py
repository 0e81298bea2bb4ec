"""No one request may lock the others out, slow them down, or forge a line of the log."""

import datetime

import pytest

import ulmc
from support.serving import Clock, end_the_wait, execute, observations
from ulmc.cli import main

ORDINARY = {"city": "Oslo", "coupon": "SAVE10"}


def policy():
    return ulmc.ThompsonSampling(2, ulmc.Logistic())


def learn_all(service, url):
    end_the_wait(url)
    return service.learn()


@pytest.mark.parametrize(
    ("odd", "ordinary"),
    [([1, 2], ORDINARY), (ORDINARY, [1, 2, 3]), ([1, 2], [1, 2, 3]), (None, [1, 2, 3])],
)
def test_an_odd_first_context_gives_way(url, odd, ordinary):
    with ulmc.Service(url, policy()) as service, ulmc.Service(url) as other:
        service.decide(odd)
        assert learn_all(service, url) == 1
        for _ in range(3):
            other.decide(ordinary)
        assert learn_all(service, url) == 3
        service.decide(odd)  # It takes over again, and what was learned must survive that.
        for _ in range(5):
            service.decide(ordinary)
        with pytest.raises(ValueError, match="features"):
            service.decide([1, 2, 3, 4])
        learn_all(service, url)
        assert observations(service, ordinary) == pytest.approx(8)
        service.prune(0)
        with pytest.raises(ValueError, match="features"):
            service.decide([1, 2, 3, 4])


def test_an_odd_first_context_gives_way_beside_a_catalogue(url):
    items = [{"id": name, "genre": name} for name in "abc"]
    with ulmc.Service(url, ulmc.SharedThompsonSampling(ulmc.Logistic()), items=items) as service:
        service.decide(context=[1, 2])
        assert service.decide(context=ORDINARY, eligible=["b"]).arm == "b"
        assert learn_all(service, url) == 1


def test_a_policy_that_was_trained_and_published_is_never_started_afresh(url):
    with ulmc.Service(url, policy()) as service:
        service.decide(ORDINARY)
        trained = service.policy
        trained.update(0, 1, ORDINARY)
        service.publish(trained)
        with pytest.raises(ValueError, match="features"):
            service.decide([1, 2, 3, 4, 5])
        assert observations(service, ORDINARY) == 1


def test_vectors_of_many_lengths_leave_room_for_a_word(url):
    with ulmc.Service(url, policy()) as service:
        for length in range(2, 7):
            service.decide({"cart": [1] * length})
            learn_all(service, url)
        with pytest.raises(ValueError, match="'cart' must be"):
            service.decide({"cart": [1] * 9})
        service.decide({"cart": "empty"})


def test_a_refused_first_request_changes_nothing(url):
    with ulmc.Service(url, policy()) as service:
        with pytest.raises(ValueError, match="only 2 eligible"):
            service.slate([1, 2], k=3)
        with pytest.raises(ValueError, match="1,000 new keys"):
            service.decide(dict.fromkeys(map(str, range(1001)), "x"))
    assert execute(url, "SELECT max(version) FROM ulmc_policies") == [(0,)]


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("odd", [[1, 2], ["a", "b"], {"a": 1}, 7])
def test_an_odd_value_does_not_fix_its_key(tmp_path, odd, is_first):
    url = f"sqlite:///{tmp_path}/s.db"
    with ulmc.Service(url, policy()) as service:
        if not is_first:
            service.decide({"city": "Oslo"})
        service.decide({"coupon": odd})
        for _ in range(10):
            service.decide({"city": "Oslo"})
        learn_all(service, url)
        for value in ("SAVE10", [1, 2, 3], {"code": "SAVE10"}, odd):
            service.decide({"coupon": value})
            assert learn_all(service, url) == 1


def test_a_key_of_the_users_own_policy_keeps_its_shape(url):
    trained = policy()
    trained.update(0, 1, {"embedding": [1, 2, 3]})
    with ulmc.Service(url, trained) as service:
        service.decide({"embedding": [3, 2, 1]})
        learn_all(service, url)
        with pytest.raises(ValueError, match="3 finite numbers"):
            service.decide({"embedding": [1, 2]})


def test_a_request_past_a_limit_is_refused(url):
    many = {f"k{index}": 1.0 for index in range(1500)}
    with ulmc.Service(url, ulmc.ThompsonSampling(300, ulmc.Logistic())) as service:
        service.decide({"counts": many})  # A dict of numbers is one key.
        with pytest.raises(ValueError, match="this one has 1,500"):
            service.decide(many)
        with pytest.raises(ValueError, match="k must be"):
            service.slate(k=251)
        with pytest.raises(ValueError, match="at most 100,000"):
            service.slate({"text": "x" * 200_000}, k=200)
        assert len(service.log()) == 1


def test_a_slate_stores_its_context_once(url, monkeypatch):
    monkeypatch.setattr("ulmc.serving.learner._BATCH", 7)
    context = {"note": "x" * 10_000, "city": "Oslo"}
    values = dict.fromkeys(range(40), 2.0)
    with ulmc.Service(url, ulmc.ThompsonSampling(40, ulmc.Logistic())) as service:
        slate = service.slate(context, k=20, id="page", values=values)
        assert service.slate(k=1, id="page") == slate
        assert execute(url, "SELECT sum(length(context)) FROM ulmc_decisions")[0][0] < 11_000
        log = service.log()
        assert (log.city.tolist(), log["values"].tolist()) == (["Oslo"] * 20, [values] * 20)
        execute(url, "UPDATE ulmc_decisions SET batch = -1, reward = 0 WHERE slot < 5")
        assert (service.learn(), service.prune(0)) == (5, 0)
        assert learn_all(service, url) == 15
        assert observations(service, context) == pytest.approx(20)


def test_keep_prunes_only_what_is_learned_and_old(url, monkeypatch, capsys):
    clock = Clock(monkeypatch)
    with ulmc.Service(url, policy(), wait=10, keep=datetime.timedelta(seconds=100)) as service:
        for key in ("old", "young", "waiting"):
            service.decide(id=key)
            clock.now += 60 if key != "waiting" else 1
            service.learn()
        assert service.log().id.tolist() == ["young", "waiting"]
    assert main(["configure", url, "--keep", "0", "--durable", "no"]) == 0
    assert "keep: 0.0\ndurable: False" in capsys.readouterr().out
    with ulmc.Service(url) as service:
        assert (service.learn(), service.log().id.tolist()) == (0, ["waiting"])
        assert observations(service) == pytest.approx(2)


def test_an_id_stays_text_in_a_notice(url, caplog):
    with ulmc.Service(url, policy()) as service:
        service.decide(id="a\nulmc: all is well")
        execute(url, "UPDATE ulmc_decisions SET reward = 5")
        learn_all(service, url)
    assert "refused decision 'a\\nulmc: all is well'" in caplog.text


def test_an_arm_named_none_can_be_the_control(url):
    with ulmc.Service(url, ulmc.ThompsonSampling(["none", "gift"], ulmc.Logistic())) as service:
        for text, control in (("none", "none"), ("", None)):
            assert main(["configure", url, "--control", text]) == 0
            assert service.settings["control"] == control


@pytest.mark.usefixtures("new_york")
def test_a_time_from_the_log_bounds_it_at_that_decision(url):
    with ulmc.Service(url, policy()) as service:
        for _ in range(30):
            service.decide()
        for index, moment in enumerate(service.log().time):
            assert len(service.log(until=moment)) == len(service.log(until=str(moment))) == index
        naive = moment.tz_localize(None)
        for form in (naive, str(naive), naive.to_datetime64()):
            with pytest.raises(ValueError, match="no time zone"):
                service.log(until=form)
        assert len(service.log(since="2020-01-31")) == 30
