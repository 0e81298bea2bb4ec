"""The survey's cases that have a database or another process: services, HTTP and commands."""

import http.client
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pandas as pd

import ulmc
from survey_inputs import FEATURES, ROLES, Case, Inputs, url_of

# This server answers every request at once, with the same libraries as `ulmc serve`.
EMPTY_SERVER = """
import socket, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/")
async def answer(request: fastapi.Request):
    await request.json()
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f":{listener.getsockname()[1]}", flush=True)
config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)
uvicorn.Server(config).run([listener])
"""


def _copy(inputs: Inputs, name: str) -> Path:
    """Return a copy of the database, so that no part changes what another one measures."""
    return shutil.copy(inputs.database, inputs.folder / name)


def _read_decisions(connection: sqlite3.Connection) -> pd.DataFrame:
    stored = pd.read_sql("SELECT * FROM ulmc_decisions", connection)
    return stored[["context", "offer"]].map(json.loads)


def service(inputs: Inputs) -> Iterator[Case]:
    path = _copy(inputs, "python.db")
    url = url_of(path)
    context = inputs.contexts[0]
    with ulmc.Service(url) as service, closing(sqlite3.connect(path)) as bare:
        reading = "read_sql and json.loads", partial(_read_decisions, bare)
        yield Case("log", service.log, *reading)
        yield Case("status", service.status, *reading)
        yield Case("counts", service.counts, *reading)
        yield Case("fit", partial(ulmc.fit, url), *reading)
        yield Case("evaluate", partial(ulmc.evaluate, url), *reading)
        yield Case("report", partial(ulmc.report, url), *reading)

        policy = ulmc.load(inputs.policy_file)
        loading = "load", partial(ulmc.load, inputs.policy_file)
        saving = "save", partial(policy.save, inputs.folder / "copy.ulmc")

        def add_and_remove() -> None:
            service.add_arm("new")
            service.remove_arm("new")

        yield Case("Service", lambda: ulmc.Service(url).close(), *loading)
        yield Case("policy", lambda: service.policy, *loading)
        yield Case("publish", partial(service.publish, policy), *saving)
        yield Case("add_arm and remove_arm", add_and_remove, *saving)
        yield Case("configure the policy", partial(service.configure, temperature=1), *saving)

        bare.execute("PRAGMA synchronous = NORMAL")
        bare.execute("CREATE TABLE yardstick (context TEXT)")

        def insert() -> None:
            bare.execute("INSERT INTO yardstick VALUES (?)", [json.dumps(context)])
            bare.commit()

        inserting = "an insert by sqlite3", insert
        yield Case("settings", lambda: service.settings, *inserting)
        yield Case("configure the service", partial(service.configure, floor=0.01), *inserting)
        yield Case("prune, nothing", partial(service.prune, 86_400), *inserting)
        yield Case("decide", partial(service.decide, context), *inserting)
        yield Case("decide, a retry", partial(service.decide, context, id="one"), *inserting)
        yield Case("slate of 3", partial(service.slate, context, k=3), *inserting)
        yield Case("reward", partial(service.reward, "one", 1), *inserting)

        def decide(count: int = 100) -> None:
            for context in inputs.contexts[:count]:
                service.decide(context)

        def decide_and_learn() -> None:
            decide()
            service.learn()

        service.configure(wait=0)
        service.learn()
        yield Case("100 decisions and learn", decide_and_learn, "the decisions", decide)

    policy = ulmc.load(inputs.shared_file)
    items = inputs.items
    with ulmc.Service(url_of(inputs.folder / "items.db"), policy, durable=False) as service:
        # A new catalogue comes with a new file of the policy.
        saving = "save", partial(policy.save, inputs.folder / "copy.ulmc")
        yield Case("configure the items", partial(service.configure, items=items), *saving)
        catalogue = policy.catalogue(items)
        alone = "the policy's own", partial(policy.decide, catalogue, context=context)
        yield Case("decide, stored items", partial(service.decide, context=context), *alone)
        alone = "the policy's own", partial(policy.slate, catalogue, context=context, k=10)
        yield Case("slate, stored items", partial(service.slate, context=context, k=10), *alone)
        alone = "the policy's own", partial(policy.decide, items, context=context)
        yield Case("decide among dicts", partial(service.decide, items, context=context), *alone)


@contextmanager
def _server(*arguments: object) -> Iterator[Callable[..., Callable[[], None]]]:
    """Start a server on loopback. Yield a function that prepares a request to it."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            port = int(process.stdout.readline().rpartition(b":")[2])
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                yield partial(_prepared, connection)
        finally:
            process.terminate()


def _prepared(
    connection: http.client.HTTPConnection, route: str, body: object = None
) -> Callable[[], None]:
    method, path = route.split()
    data = None if body is None else json.dumps(body).encode()

    def send() -> None:
        connection.request(method, path, data)
        response = connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(f"{route} answered {answer!r}")

    return send


def routes(inputs: Inputs) -> Iterator[Case]:
    asked = {"context": inputs.contexts[0]}
    serve = "-m", "ulmc", "serve", "--port", 0, "--every", 600
    of_arms = [
        ("GET /health", None),
        ("GET /status", None),
        ("GET /metrics", None),
        ("GET /openapi.json", None),
        ("GET /report", None),
        ("POST /decide", asked | {"id": "one"}),
        ("POST /reward", {"id": "one", "value": 1}),
        ("POST /decide", asked),
        ("POST /slate", asked | {"k": 3}),
    ]
    of_items = [
        ("PUT /items", inputs.items),
        ("POST /decide", asked),
        ("POST /slate", asked | {"k": 10}),
        ("POST /decide", asked | {"candidates": inputs.items}),
    ]
    shared = url_of(inputs.folder / "http_items.db"), "--policy", inputs.shared_file
    servers = {
        "arms": ([url_of(_copy(inputs, "http.db"))], of_arms),
        "items": ([*shared, "--durable", "no"], of_items),
    }
    with _server("-c", EMPTY_SERVER) as empty:
        for kind, (options, requests) in servers.items():
            with _server(*serve, *options) as ours:
                for route, body in requests:
                    fields = list(body) if isinstance(body, dict) else []
                    name = ", ".join([route, kind, *fields])
                    yardstick = empty("POST /", body or {})
                    request = ours(route, body)
                    request()  # The worker imports what a route needs when it is first called.
                    yield Case(name, request, "an empty FastAPI route", yardstick)


def _python(*arguments: object) -> Callable[[], object]:
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


def commands(inputs: Inputs) -> Iterator[Case]:
    ulmc_command = partial(_python, "-m", "ulmc")
    importing = "Python imports NumPy", _python("-c", "import numpy")
    yield Case("--version", ulmc_command("--version"), *importing)

    roles = [f"--{role}={column}" for role, column in ROLES.items()]
    out = inputs.folder / "out"
    script = "import pandas, sys; pandas.read_csv(sys.argv[1])"
    reading = "Python runs read_csv", _python("-c", script, inputs.csv)
    yield Case("fit", ulmc_command("fit", inputs.csv, *roles, "--out", out), *reading)
    yield Case("evaluate", ulmc_command("evaluate", inputs.csv, *roles), *reading)
    page = inputs.folder / "page.html"
    yield Case("report", ulmc_command("report", inputs.csv, *roles, "--out", page), *reading)
    yield Case("decide", ulmc_command("decide", inputs.policy_file, inputs.csv), *reading)
    context = [f"{name}={inputs.contexts[0][name]}" for name in FEATURES]
    yield Case(
        "summary", ulmc_command("summary", inputs.policy_file, "--context", *context), *reading
    )
    yield Case("run", ulmc_command("run", "--rounds", 500, "--seeds", inputs.arms), *reading)
    grid = inputs.folder / "grid.toml"
    grid.write_text(f"rounds = 500\nseeds = {inputs.arms}\n[environments.linear]\n[policies.ulmc]")

    def sweep() -> None:
        with tempfile.TemporaryDirectory() as folder:
            ulmc_command("sweep", grid, "--out", folder, "--workers", 1)()

    yield Case("sweep", sweep, *reading)

    url = url_of(_copy(inputs, "commands.db"))
    importing = "Python imports SQLAlchemy", _python("-c", "import numpy, sqlalchemy")
    yield Case("learn", ulmc_command("learn", url), *importing)
    yield Case("status", ulmc_command("status", url), *importing)
    yield Case("configure", ulmc_command("configure", url, "--floor", 0.01), *importing)

    def start(route: str, *arguments: object) -> None:
        with _server(*arguments) as request:
            request(route, {})()

    serving = partial(start, "POST /decide", "-m", "ulmc", "serve", url, "--port", 0)
    empty = partial(start, "POST /", "-c", EMPTY_SERVER)
    yield Case("serve, one answer", serving, "an empty FastAPI server", empty)
