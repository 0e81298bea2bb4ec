"""Real clients, and connections that fall silent."""

import asyncio
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack

import pytest
import uvicorn

from support.serving import Server, eventually
from ulmc.serving import connections

BODY = json.dumps({"id": "mine", "eligible": ["c"]})
JAVA = """
import java.net.URI;
import java.net.http.*;

class Call {
  public static void main(String[] given) throws Exception {
    var body = HttpRequest.BodyPublishers.ofString(given[1]);
    var request = HttpRequest.newBuilder(URI.create(given[0])).POST(body).build();
    var asText = HttpResponse.BodyHandlers.ofString();
    System.out.print(HttpClient.newHttpClient().send(request, asText).body());
  }
}
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server("--arms", *"abc", cwd=tmp_path_factory.mktemp("served")) as running:
        yield running
    assert running.errors == ""


def exchange(port, *parts):
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
        for part in parts:
            client.sendall(part.encode())
            time.sleep(0.02)
        return client.makefile().read()


@pytest.mark.parametrize("client", [pytest.param(c, marks=needs(c)) for c in ("curl", "java")])
def test_a_client_that_offers_http_2_has_its_body_read(server, tmp_path, client):
    address = f"http://127.0.0.1:{server.port}/decide"
    (tmp_path / "Call.java").write_text(JAVA)
    command = {
        "curl": ["curl", "-s", "--noproxy", "*", "--http2", "-d", BODY, address],
        "java": ["java", tmp_path / "Call.java", address, BODY],
    }
    if client == "curl" and b"HTTP2" not in subprocess.check_output(["curl", "--version"]):
        pytest.skip("this curl lacks HTTP/2")
    answer = subprocess.run(command[client], capture_output=True, check=True).stdout
    assert json.loads(answer) == {"id": "mine", "arm": "c", "probability": 1}


def test_offers_to_upgrade_may_be_split_chunked_and_pipelined(server):
    head = "POST /decide HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\nConnection: Upgrade"
    plain = f"{head}\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}"
    chunked = (
        f"{head}, close\r\nTransfer-Encoding: chunked\r\n\r\n{len(BODY):x}\r\n{BODY}\r\n0\r\n\r\n"
    )
    answers = exchange(server.port, plain[:70], plain[70:-5], plain[-5:] + plain + chunked)
    assert answers.count('{"id": "mine", "arm": "c"') == 3


def test_a_page_under_another_name_for_loopback_is_refused(server):
    def status(**headers):
        return server.call("/decide", {}, headers)[0]

    assert status(Host="shop.example:80", Origin="http://shop.example:80") == 403
    assert status(Host="localhost:80", Origin="http://localhost:80") == 200
    assert status(Host="[::1]:80", Origin="http://[::1]:80") == 200
    assert status(Host="shop.example") == 200


@needs("prlimit")
def test_idle_connections_make_room_when_descriptors_run_out(tmp_path):
    with (
        Server("--arms", "a", cwd=tmp_path, limits=["--nofile=128"]) as small,
        ExitStack() as stack,
    ):
        for index in range(150):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", small.port)))
            idle.sendall(b"POST /decide HTTP/1.1\r\nHo" if index % 2 else b"")
        start = time.monotonic()
        assert small.call("/decide", {})[0] == 200
        assert time.monotonic() - start < connections._SILENCE
    assert small.errors.count("\n") == 1


@pytest.mark.skipif(connections._MOST_CONNECTIONS > 600, reason="only Windows has such a maximum")
def test_a_crowd_of_idle_connections_stops_no_worker(server):
    with ExitStack() as stack:
        for _ in range(600):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert server.call("/decide", {})[0] == 200


def test_a_silent_connection_is_closed_but_not_a_slow_answer(monkeypatch):
    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        await asyncio.sleep(0.9)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"done"})

    monkeypatch.setattr(connections, "_SILENCE", 0.3)
    monkeypatch.setattr(connections, "KEEP_ALIVE", 1)
    config = uvicorn.Config(app, http=connections.HttpConnection, lifespan="off", log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            head = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n"
            assert [exchange(port, part) for part in ("", head[:20], head + "1")] == [""] * 3
            start = time.monotonic()
            assert "done" in exchange(port, head + "12")
            assert time.monotonic() - start > 1.9
        finally:
            server.should_exit = True
            thread.join()
