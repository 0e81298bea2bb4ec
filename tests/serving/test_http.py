"""`ulmc serve`, through real HTTP on loopback."""

import base64
import http.client
import random
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

import ulmc
from support.serving import Server, end_the_wait, eventually, execute, observations
from ulmc.cli import main

TOKEN = "sésame"
BEARER = {"Authorization": f"Bearer {TOKEN}".encode()}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with Server("--arms", 5, 15, "--workers", 2, token=TOKEN, cwd=folder) as running:
        yield running
    assert (running.process.returncode, running.errors) == (0, "")
    assert (folder / "ulmc.db").exists()


def post(server, path, body):
    return server.call(path, body, BEARER)


def test_a_decision_is_rewarded_and_repeated(server):
    asked = {"id": 77, "context": {"city": "Oslo"}, "costs": {"5": 2}, "eligible": ["5", 15]}
    status, first = post(server, "/decide", asked)
    assert (status, first["id"], first["arm"]) == (200, "77", 15)
    assert post(server, "/decide", {"id": "77"}) == (200, first)
    assert post(server, "/reward", {"id": 77, "value": True}) == (200, {"counted": True})
    _, slate = post(server, "/slate", {"id": "page", "k": 2})
    assert {slot["arm"] for slot in slate} == {5, 15}
    assert [slot["id"] for slot in slate] == ["page/0", "page/1"]
    assert post(server, "/decide", b"")[0] == 200


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/decide", b"{", 400, "not valid JSON"),
        ("/decide", b'"\xff"', 400, "not valid JSON"),
        ("/decide", [1], 400, "must be a JSON object"),
        ("/decide", {"contxt": {}}, 400, "'contxt'"),
        ("/decide", {"\ud800": 1}, 400, "has the field"),
        ("/decide", {"id": 7.0}, 400, "id must be a JSON string or integer"),
        ("/decide", {"context": "Oslo"}, 400, "context must be a JSON object or array"),
        ("/decide", b'{"context": {"x": 1e999}}', 400, "'x' must be a finite number"),
        ("/decide", {"context": {"x": [1, "\ud800"]}}, 400, "'x' must be"),
        ("/decide", {"eligible": [[]]}, 400, "eligible cannot hold []"),
        ("/decide", {"eligible": [6]}, 400, "unknown arm 6"),
        ("/decide", {"values": {"5": 10**400}}, 400, "values cannot hold 1000"),
        ("/decide", {"values": [1, 2]}, 400, "mapping from arms"),
        ("/decide", {"candidates": [{}]}, 400, "takes no candidates"),
        ("/decide", {"id": "a\0"}, 400, "an id must"),
        ("/decide", b'{"context":' + b"[" * 32 + b"]" * 32 + b"}", 400, "more than 32 deep"),
        ("/decide", b"[" * 100_000, 400, "more than 32 deep"),
        ("/slate", {}, 400, "lacks the field 'k'"),
        ("/slate", {"k": "1"}, 400, "k must be a JSON integer, not '1'"),
        ("/slate", {"k": True}, 400, "k must be a JSON integer, not True"),
        ("/slate", {"k": 2000}, 400, "k must be from 1 to 250, not 2000"),
        ("/slate", {"k": 3}, 400, "only 2 eligible"),
        ("/reward", {"id": "never", "value": 1}, 404, "no decision"),
        ("/reward", {"id": "never", "value": 2}, 400, "between 0 and 1"),
        ("/reward", {"id": "never", "value": "1"}, 400, "a JSON number or boolean, not '1'"),
        ("/reward", {"ID": "never", "value": 1}, 400, "has the field 'ID'"),
        ("/reward", {"id": "never", "value": 10**400}, 400, "the reward must be"),
        ("/reward", b'{"id": "never", "value": NaN}', 400, "the reward must be"),
        ("/nowhere", {}, 404, "no such route"),
        ("/status", {}, 405, "another method"),
    ],
    ids=lambda value: str(value)[:20].encode(errors="replace").decode().replace("\0", ""),
)
def test_bad_input_is_answered_with_its_cause(server, path, body, status, cause):
    found, answer = post(server, path, body)
    assert found == status
    assert cause in answer["error"]


def test_a_long_body_is_refused_before_it_is_sent(server):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)) as client:
        client.request("POST", "/decide", headers=BEARER | {"Content-Length": "1000001"})
        assert client.getresponse().status == 413


def test_every_route_but_health_needs_the_token(server):
    basic = {"Authorization": b"Basic " + base64.b64encode(f"anyone:{TOKEN}".encode())}
    assert server.call("/health")[0] == 200
    for path in ("/status", "/metrics", "/openapi.json"):
        given = [(), {"Authorization": "Bearer no"}, {"Authorization": "Basic !"}, BEARER, basic]
        assert [server.call(path, None, each)[0] for each in given] == [401, 401, 401, 200, 200]
    assert server.call("/decide", {})[0] == 401
    assert server.call("/decide", {}, basic | {"Origin": "https://other.example"})[0] == 403
    routes = server.call("/openapi.json", None, BEARER)[1]["paths"]
    assert "eligible" in str(routes["/decide"])


def test_the_schema_has_the_errors_and_the_token(server):
    schema = server.call("/openapi.json", None, BEARER)[1]
    (scheme,) = schema["security"][0]
    assert schema["components"]["securitySchemes"][scheme]["scheme"] == "bearer"
    assert schema["paths"]["/health"]["get"]["security"] == []
    assert schema["paths"]["/reward"]["post"]["responses"].keys() >= {"400", "401", "404", "503"}
    assert server.call("/health", b"", method="HEAD") == (200, "")


def test_the_schema_takes_the_types_that_the_server_takes(server):
    route = server.call("/openapi.json", None, BEARER)[1]["paths"]["/slate"]["post"]
    fields = route["requestBody"]["content"]["application/json"]["schema"]["properties"]
    samples = {"object": {}, "array": [], "string": "1", "integer": 1, "number": 0.5}
    samples |= {"boolean": True, "null": None}
    assert len(fields) == 8
    for name, field in fields.items():
        answers = {
            kind: post(server, "/slate", {"k": 1, name: x})[1] for kind, x in samples.items()
        }
        taken = {kind for kind in samples if f"{name} must be a JSON" not in str(answers[kind])}
        assert taken == {each["type"] for each in field.get("anyOf", [field])}, name


def test_a_report_that_cannot_be_made_says_why(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    with Server(url, "--arms", "a", "--every", 600) as server:
        assert server.call("/report")[1].startswith("<!")
        execute(url, "UPDATE ulmc_settings SET schema_version = 99")
        status, answer = server.call("/report")
    assert status == 400
    assert answer["error"].startswith("the schema of")


def test_a_notice_that_quotes_an_error_does_not_fail_the_report(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    with ulmc.Service(url, ulmc.ThompsonSampling(2, ulmc.Logistic())) as service:
        for index in range(100):  # The key repeats, so a notice names it as the unit.
            service.decide({"ulmc: error: id": f"user-{index % 50:08}"})
    end_the_wait(url)
    with Server(url, "--every", 600) as server:
        assert server.call("/report")[0] == 200


def test_metrics_add_up_over_the_workers(server):
    def decisions():
        text = server.call("/metrics", None, BEARER)[1]
        assert "ulmc_problems 0.0" in text
        return sum(map(float, re.findall(r"^ulmc_decisions_total\{.*\} (.*)", text, re.MULTILINE)))

    before = decisions()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: post(server, "/decide", {}), range(200)))
    assert {decisions() for _ in range(6)} == {before + 200}


def test_workers_that_race_for_an_id_give_one_answer(url):
    with (
        Server(url, "--arms", *"abcdefgh", "--workers", 2) as server,
        ThreadPoolExecutor(6) as pool,
    ):
        ids = [f"user {number // 6}" for number in range(240)]
        answers = list(pool.map(lambda key: server.call("/slate", {"id": key, "k": 2}), ids))
    assert {status for status, _ in answers} == {200}
    assert len({str(answer) for _, answer in answers}) == 40


def test_each_answered_decision_is_learned_once_however_the_server_is_killed(url):
    rng, answered = random.Random(0), {}

    def call_until_it_fails(server, started):
        with suppress(OSError, http.client.HTTPException):
            while True:
                key = server.call("/decide", {})[1]["id"]
                answered[key] = None
                answered[key] = server.call("/reward", {"id": key, "value": 1})[1]["counted"]
                started.set()

    for _ in range(3):
        flags = "--arms", "a", "b", "--wait", 0.05, "--every", 0.01
        with Server(url, *flags) as server, ThreadPoolExecutor(3) as pool:
            started = threading.Event()
            calls = [pool.submit(call_until_it_fails, server, started) for _ in range(3)]
            assert started.wait(60)
            time.sleep(rng.uniform(0.2, 0.6))
            server.kill()
            assert [call.result() for call in calls] == [None] * 3
    end_the_wait(url)
    with ulmc.Service(url) as service:
        service.learn()
        rewards = service.log().set_index("id")["reward"]
        assert all(counted in (None, rewards[key]) for key, counted in answered.items())
        assert observations(service) == service.counts()["learned"] == len(rewards)


def test_stopping_finishes_a_request_and_a_killed_worker_is_replaced(tmp_path):
    with Server("--arms", "a", "--wait", 0, "--every", 0.05, cwd=tmp_path) as server:
        server.call("/decide", {})
        eventually(lambda: server.call("/status")[1]["waiting"] == 0)
        children = psutil.Process(server.process.pid).children(recursive=True)
        [child for child in children if "spawn_main" in str(child.cmdline())][-1].kill()
        assert server.call("/health")[0] == 200
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(b"POST /decide HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{")
            assert server.call("/health")[0] == 200
            server.stop()
            time.sleep(0.7)
            client.sendall(b"}")
            assert client.recv(100).startswith(b"HTTP/1.1 200")
    assert server.process.returncode == 0


def test_workers_end_with_a_killed_parent(tmp_path):
    with Server("--arms", "a", cwd=tmp_path) as server:
        assert server.call("/health")[0] == 200
        server.process.kill()
    with pytest.raises(ConnectionRefusedError):
        server.call("/health")


def test_a_database_that_is_down_gets_503(postgres, administer):
    name = postgres.partition("?")[0].rpartition("/")[2]
    with Server(postgres, "--arms", "a") as server:
        assert server.call("/decide", {})[0] == 200
        administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        administer(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        calls = ("/decide", {}), ("/health",), ("/status",), ("/report",)
        assert [server.call(*call)[0] for call in calls] == [503] * 4
        assert "ulmc_database_up 0.0" in server.call("/metrics")[1]
        administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert server.call("/decide", {})[0] == 200


def test_a_restart_warns_only_of_flags_that_differ(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    ulmc.Service(url, ulmc.ThompsonSampling(["a", "b"], ulmc.Linear()), wait=60, floor=0.1).close()
    with Server(url, "--arms", "b", "a", "--wait", "1m", "--half-life", "7d") as server:
        pass
    (warning,) = server.errors.splitlines()
    assert "keeps its half_life" in warning
    assert "configure" in warning


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0", "--arms", "a"], "set ULMC_TOKEN"),
        ([], "start it with --arms, --items or --policy"),
        (["sqlite://", "--arms", "a"], "in memory"),
        (["--arms", "a", "--control", "b"], "none of the arms"),
    ],
)
def test_a_server_that_cannot_start_says_why(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ULMC_TOKEN", raising=False)
    assert main(["serve", "--port", "0", *flags]) == 2
    assert cause in capsys.readouterr().err
