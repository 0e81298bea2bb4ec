"""Reaching behind a service, moving its decisions into the past, and running its server."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psutil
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


# Windows has no signal that a test can send to one process, so there the server presses its own
# Ctrl-C when a file appears.
_ON_WINDOWS = """
import os, signal, sys, threading, time, ulmc.cli
def wait(stop):
    while not os.path.exists(stop):
        time.sleep(0.05)
    os.unlink(stop)
    signal.raise_signal(signal.SIGINT)
threading.Thread(target=wait, args=[sys.argv.pop(1)], daemon=True).start()
sys.exit(ulmc.cli.main())
"""


class Server:
    """`ulmc serve` on a free port of loopback."""

    def __init__(self, *arguments, token=None, cwd=None, limits=()):
        environment = os.environ | {"ULMC_TOKEN": token or ""}
        self._stop_file = Path(tempfile.gettempdir(), f"ulmc-stop-{uuid.uuid4().hex}")
        program = ["-m", "ulmc"] if os.name == "posix" else ["-c", _ON_WINDOWS, self._stop_file]
        command = [sys.executable, *program, "serve", "--port", "0", *map(str, arguments)]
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
        self.stop()
        self.errors = self.process.communicate(timeout=60)[1]
        self._stop_file.unlink(missing_ok=True)

    def stop(self):
        if os.name == "posix":
            self.process.terminate()
        else:
            self._stop_file.touch()

    def kill(self):
        parent = psutil.Process(self.process.pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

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
