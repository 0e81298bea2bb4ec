"""Reaching behind a service, moving its decisions into the past, and running its server."""

import http.client
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import sqlalchemy as sa


def execute(url, statement):
    engine = sa.create_engine(url)
    try:
        with engine.begin() as connection:
            result = connection.execute(sa.text(statement))
            return result.all() if result.returns_rows else None
    finally:
        engine.dispose()


def end_the_wait(url):
    execute(url, "UPDATE ulmc_decisions SET time = time - 1000 WHERE batch = 0")


def observations(service, context=None):
    return service.policy.summary(context)["observations"].sum()


class Server:
    """`ulmc serve` on a free port of loopback."""

    def __init__(self, *arguments, token=None, cwd=None, limits=()):
        environment = os.environ | {"ULMC_TOKEN": token or ""}
        command = [sys.executable, "-m", "ulmc", "serve", "--port", "0", *map(str, arguments)]
        self.process = subprocess.Popen(
            ["prlimit", *limits, *command] if limits else command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
            cwd=cwd,
            start_new_session=True,
        )

    def __enter__(self):
        line = self.process.stdout.readline()
        assert line.startswith("Serving on http://127.0.0.1:"), self.process.communicate()
        self.port = int(line.rpartition(":")[2])
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.errors = self.process.communicate(timeout=60)[1]

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)

    def call(self, path, body=None, headers=(), method="POST"):
        """Return the status and the answer. Without a body it is a GET."""
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as client:
            client.request("GET" if body is None else method, path, sent, dict(headers))
            response = client.getresponse()
            text = response.read().decode()
        is_json = response.headers["content-type"] == "application/json"
        return response.status, json.loads(text) if is_json and text else text


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Clock:
    """Stands in for `time.time`, so that days pass at once."""

    def __init__(self, monkeypatch):
        self.now = 1.7e9
        monkeypatch.setattr(time, "time", lambda: self.now)
