"""A Service's routes over HTTP. docs/serving.md lists them."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ulmc import _core
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.serving import metrics, requests, sqlite
from ulmc.serving.access import check_access
from ulmc.serving.database import Database
from ulmc.serving.records import Record, UnknownDecision
from ulmc.serving.service import Service
from ulmc.serving.status import status_of, try_writing

T = TypeVar("T")

# Calls wait for the database in threads, so that a locked database holds up nothing else.
_THREADS = 32
# A call that has queued for a thread for this many seconds is refused: the database is in trouble.
_LONGEST_QUEUE = 1.0

# The subprocess that makes /report. The URL comes on standard input, since it may hold a password.
_REPORT = """
import sys, psutil, ulmc.cli
# Decisions come first. Windows has classes of priority, and the other systems a niceness.
process = psutil.Process()
process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", process.nice() + 10))
sys.exit(ulmc.cli.main(["report", sys.stdin.read(), "--out", sys.argv[1]]))
"""


class Decision(BaseModel):
    id: str
    arm: str | int | float
    probability: float


class Receipt(BaseModel):
    counted: bool


class Count(BaseModel):
    count: int


class Health(BaseModel):
    ok: bool


class Refusal(BaseModel):
    error: str


_REFUSED = {"application/json": {"schema": Refusal.model_json_schema()}}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": cause, "content": _REFUSED}
    for status, cause in {
        400: "The request is refused, and has changed nothing.",
        401: "The server has a token, and the request lacks it.",
        403: "The request comes from a page of another site.",
        404: "There is no decision with that id.",
        413: "The body is too long.",
        503: "The database cannot be used.",
    }.items()
}


def make_app(service: Service, observer: Database, token: str | None) -> ASGIApp:
    """Return the ASGI app. `observer` is a second connection, so long reads delay no decision."""
    # The documentation pages would load scripts from other hosts.
    app = FastAPI(
        title="ulmc",
        version=_core.version,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=_REFUSALS,
    )
    call = _inline_unless_locked if service._database.is_sqlite else _in_thread
    threads = ThreadPoolExecutor(_THREADS)
    call_service = partial(call, threads)
    call_observer = partial(_in_thread, ThreadPoolExecutor(_THREADS))

    async def stored(work: Callable[..., T], *arguments: object) -> T:
        """Return the result once the disk has it. Other calls go on meanwhile, and share a sync."""
        result: T = await call_service(work, *arguments)
        if service._database.needs_sync:
            await asyncio.get_running_loop().run_in_executor(threads, service._database.sync)
        return result

    @app.post("/decide", response_model=Decision, openapi_extra=_body(requests.Decide))
    async def decide(request: Request) -> Response:
        """Choose an arm or a stored item, and store the decision."""
        fields = await requests.read_body(request, requests.Decide)
        (record,) = await stored(_choose, service, fields)
        return _json(record._asdict())

    @app.post("/slate", response_model=list[Decision], openapi_extra=_body(requests.Slate))
    async def slate(request: Request) -> Response:
        """Choose `k` different arms, each of which has an id and a reward of its own."""
        fields = await requests.read_body(request, requests.Slate)
        return _json([record._asdict() for record in await stored(_choose, service, fields)])

    @app.post("/reward", response_model=Receipt, openapi_extra=_body(requests.Reward))
    async def reward(request: Request) -> Response:
        """Report a decision's reward. It is not counted if the wait is over."""
        fields = await requests.read_body(request, requests.Reward)
        if not fields.keys() & {"value", "usage"}:
            raise ValueError("the body lacks the field 'value'")
        counted = await stored(partial(service._reward, **fields))
        metrics.count_reward(counted)
        return _json({"counted": counted})

    upload_lock = asyncio.Lock()

    @app.put("/items", response_model=Count, openapi_extra=_body(requests.Items))
    async def items(request: Request) -> Response:
        """Replace the whole catalogue. If one item is refused, nothing changes."""
        body = await requests.bytes_of(request, requests.MOST_ITEM_BYTES)
        # This takes seconds, so it has a thread. One at a time bounds the memory.
        async with upload_lock:
            return _json({"count": await asyncio.to_thread(_replace_items, service, body)})

    @app.get("/health", response_model=Health, openapi_extra={"security": []})
    async def health(_: Request) -> Response:
        """200 if a decision could be stored, and otherwise 503."""
        try:
            await call_service(try_writing, service._database)
        except ConnectionError:  # this route needs no token, so it does not name the database
            raise ConnectionError("the database cannot be used") from None
        return _json({"ok": True})

    @app.get("/status")
    async def status(_: Request) -> Response:
        """How the service is doing. Its `problems` are sentences."""
        return _json(await call_observer(status_of, observer))

    @app.get("/metrics", response_class=PlainTextResponse)
    async def measurements(_: Request) -> Response:
        """Counts of all the workers, and the status, for Prometheus."""
        try:
            found = await call_observer(status_of, observer)
        except ConnectionError:
            found = None
        return Response(metrics.exposition(found), media_type=metrics.CONTENT_TYPE)

    report_lock = asyncio.Lock()

    @app.get("/report", response_class=HTMLResponse)
    async def report(_: Request) -> Response:
        """What the experiment has shown, as a page."""
        async with report_lock:
            page, error = await asyncio.to_thread(_run_report, observer)
        if error:
            await call_observer(status_of, observer)  # This raises if the database is at fault.
            raise ValueError(error)
        return HTMLResponse(page)

    app.add_exception_handler(HTTPException, _refuse)
    schema = app.openapi()  # FastAPI keeps this, and serves it.
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}] if token else []
    routes = {route.path: route for route in app.routes if isinstance(route, Route)}
    return partial(_answer, app, token, routes)


def _choose(service: Service, fields: dict[str, Any]) -> list[Record]:
    service._follower.poll()
    policy = service._policy
    is_shared = isinstance(policy, SharedThompsonSampling)
    if not isinstance(policy, SharedThompsonSampling):
        if "candidates" in fields:
            raise ValueError("the service's policy has its own arms, and takes no candidates")
        fields = requests.with_labels(fields, policy.arms)
    options = {name: value for name, value in fields.items() if name not in ("id", "k")}
    records = service._choose(None, options, fields.get("id"), fields.get("k"))
    for record in records:
        metrics.count_decision("candidate" if is_shared else record.arm)
    return records


def _replace_items(service: Service, body: bytes) -> int:
    items = requests.parse_items(body)
    service.configure(items=items)
    return len(items)


def _run_report(database: Database) -> tuple[bytes, str]:
    """Return the page of `ulmc report`, and its error. In this process it would hold the GIL."""
    url = database.url.render_as_string(hide_password=False)
    with tempfile.TemporaryDirectory(prefix="ulmc-report-") as folder:
        file = Path(folder, "report.html")
        command = [sys.executable, "-P", "-X", "utf8", "-c", _REPORT, str(file)]
        done = subprocess.run(command, input=url.encode(), capture_output=True)
        if done.returncode == 0:
            return file.read_bytes(), ""
    _, _, error = f"\n{done.stderr.decode(errors='replace')}".partition("\nulmc: error: ")
    if not error:
        raise ConnectionError("the report could not be made: `ulmc report` will say why")
    return b"", error.strip()


async def _inline_unless_locked(
    threads: ThreadPoolExecutor, work: Callable[..., T], *arguments: object
) -> T:
    """Call `work` in the event loop, and retry in a thread if it would have to wait.

    A call to SQLite takes less time than handing it to a thread does.
    """
    token = sqlite.patience.set(0)
    try:
        return work(*arguments)
    except ConnectionError:  # Nothing was stored, so it is safe to retry.
        pass
    finally:
        sqlite.patience.reset(token)
    return await _in_thread(threads, work, *arguments)


async def _in_thread(threads: ThreadPoolExecutor, work: Callable[..., T], *arguments: object) -> T:
    latest_start = time.monotonic() + _LONGEST_QUEUE

    def start() -> T:
        if time.monotonic() > latest_start:
            raise ConnectionError("too many calls are waiting for the database: try again")
        return work(*arguments)

    return await asyncio.get_running_loop().run_in_executor(threads, start)


async def _answer(
    app: ASGIApp,
    token: str | None,
    routes: dict[str, Route],
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    """Check who is calling, call the route, and count the answer.

    Routes are called directly, since FastAPI's dispatch would take as long as a decision, and they
    parse their bodies themselves. FastAPI only describes them in /openapi.json, and answers a
    request that matches no route.
    """
    start = time.perf_counter()
    request = Request(scope, receive)
    route = routes.get(scope["path"])
    responder = app  # A response is an ASGI app too.
    try:
        check_access(token, request.method, scope["path"], request.headers)
        method = "GET" if request.method == "HEAD" else request.method  # The server drops the body.
        if route is not None and method in (route.methods or ()):
            responder = await route.endpoint(request)
    except (HTTPException, ValueError, TypeError, ArithmeticError, ConnectionError) as error:
        responder = await _refuse(request, error)

    async def counted_send(message: Message) -> None:
        if message["type"] == "http.response.start":
            path = "other" if route is None else route.path
            metrics.count_request(path, message["status"], time.perf_counter() - start)
        await send(message)

    await responder(scope, receive, counted_send)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        sentences = {404: "there is no such route", 405: "this route takes another method"}
        cause = sentences.get(error.status_code, error.detail)
        return _json({"error": cause}, error.status_code, error.headers)
    if isinstance(error, ConnectionError):
        return _json({"error": str(error)}, 503)
    return _json({"error": str(error)}, 404 if isinstance(error, UnknownDecision) else 400)


def _json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


def _body(model: type[BaseModel]) -> dict[str, object]:
    """Return the OpenAPI description of a request's body."""
    content = {"application/json": {"schema": model.model_json_schema()}}
    return {"requestBody": {"content": content, "required": model is not requests.Decide}}
