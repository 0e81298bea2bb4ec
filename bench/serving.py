"""Measure a Service: decisions a second, their cost as the table grows, and its regret."""

import heapq
import itertools
import json
import multiprocessing
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import sqlalchemy as sa
from scipy.special import expit

import ulmc
from common import Floats, Rows, command_line, mean_and_error, print_table, verdict
from ulmc.serving import schema

DECISIONS = 5000
BODY = b'{"context": {"city": "city 7", "age": 41, "member": true}}'


def _erase(url: str) -> None:
    engine = sa.create_engine(url)
    schema.metadata.drop_all(engine)
    engine.dispose()


def _started(url: str, arms: int = 5, wait: float = 600) -> ulmc.Service:
    _erase(url)
    return ulmc.Service(url, ulmc.ThompsonSampling(arms, ulmc.Logistic(), seed=0), wait=wait)


def _latencies(url: str, count: int = DECISIONS) -> Floats:
    times = np.empty(count + 1)
    with ulmc.Service(url) as service:
        for index in range(count):
            times[index] = time.perf_counter()
            service.decide({"city": f"city {index % 20}", "age": index % 60, "member": index % 2})
        times[count] = time.perf_counter()
    return np.diff(times)


def speed(urls: list[str]) -> Rows:
    for url in urls:
        for workers in (1, 2):
            _started(url).close()
            with multiprocessing.Pool(workers) as pool:
                found = np.array(pool.map(_latencies, [url] * workers))
            rate, late = found.size / found.sum(axis=1).max(), np.quantile(found, 0.99) * 1e3
            yield [url.partition(":")[0], workers, f"{rate:,.0f}", f"{late:.2f}"]


def growth(url: str) -> Rows:
    _started(url).close()
    found = _latencies(url, 10**6)
    for name, part in (("first", found[:50_000]), ("last", found[-50_000:])):
        yield [f"the {name} 50,000 of a million", f"{part.mean() * 1e6:.0f}"]


def _regret(decide: Callable[..., Any], learn: Callable[[list[Any]], None], seed: int) -> float:
    """Rewards are learned after every 200 decisions."""
    rng, total = np.random.default_rng(seed), 0.0
    slopes = rng.normal(0, 0.6, size=(5, 5))
    for _ in range(25):
        played = []
        for index, context in enumerate(rng.normal(size=(200, 5))):
            means, decision = expit(slopes @ context - 1), decide(index, context)
            played.append((decision, float(rng.random() < means[decision.arm]), context))
            total += means.max() - means[decision.arm]
        learn(played)
    return total


def _alone(seed: int) -> float:
    policy = ulmc.ThompsonSampling(5, ulmc.Logistic(), seed=seed)

    def learn(played: list[Any]) -> None:
        decisions, rewards, contexts = zip(*played, strict=True)
        policy.update_many([each.arm for each in decisions], rewards, contexts)

    return _regret(lambda _, context: policy.decide(context), learn, seed)


def _served(url: str, seed: int) -> float:
    workers, engine = [_started(url), *(ulmc.Service(url) for _ in range(7))], sa.create_engine(url)

    def learn(played: list[Any]) -> None:
        for decision, reward, _ in played:
            if reward:
                workers[0].reward(decision.id, reward)
        with engine.begin() as connection:  # instead of waiting
            connection.execute(schema.decisions.update().values(time=0).filter_by(batch=0))
        workers[0].learn()
        for worker in workers:
            _ = worker.policy  # instead of waiting for its next look

    return _regret(lambda index, context: workers[index % 8].decide(context), learn, seed)


def regret(url: str) -> Rows:
    alone, served = np.array([(_alone(seed), _served(url, seed)) for seed in range(6)]).T
    yield [
        mean_and_error(alone),
        mean_and_error(served),
        verdict(served.sum() <= 1.3 * alone.sum()),
    ]


def _purchases_lost(seed: int, mean_delay: float, wait: float) -> float:
    """Three weeks of 300 visitors a day, and four offers. Times are in days, on a false clock."""
    rng, rates = np.random.default_rng(seed), np.array([0.02, 0.04, 0.06, 0.12])
    purchases: list[tuple[float, str]] = []
    lost = day = 0.0
    policy = ulmc.ThompsonSampling(len(rates), ulmc.Logistic())

    def clock() -> float:
        return 1.8e9 + 86400 * day

    with (
        mock.patch.object(time, "time", clock),
        ulmc.Service("sqlite://", policy, wait=86400 * wait) as service,
    ):
        for visitor in range(21 * 300):
            day = visitor / 300
            while purchases and purchases[0][0] <= day:
                service.reward(heapq.heappop(purchases)[1], 1)
            key, arm, _ = service.decide()
            lost += rates.max() - rates[arm]
            if rng.random() < rates[arm]:
                heapq.heappush(purchases, (day + rng.exponential(mean_delay), key))
            if visitor % 100 == 99:
                service.learn()
    return lost


def late() -> Rows:
    def row(name: str, mean_delay: float, wait: float) -> list[str]:
        return [name, mean_and_error([_purchases_lost(s, mean_delay, wait) for s in range(6)])]

    yield row("Purchases come at once", 0, 0.01)
    yield row("They take two days, and the wait is ten", 2, 10)
    with mock.patch("ulmc.serving.provisional.teach_waiting"):
        yield row("The same, learned only when the wait is over", 2, 10)


EMPTY_APP = """
import socket, uvicorn, fastapi
app = fastapi.FastAPI()
@app.post("/decide")
async def decide():
    return {}
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
"""


@contextmanager
def _server(*arguments: str) -> Iterator[int]:
    """Yield the port of a server that Python runs with these arguments."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        try:
            yield int(process.stdout.readline().rpartition(b":")[2])
        finally:
            process.terminate()


def _call_for(
    port: int, seconds: float, clients: int, path: bytes = b"/decide", body: bytes = BODY
) -> Floats:
    """Return the time of each request, from keep-alive clients that each have one under way."""
    head = b"POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % (path, len(body))
    request = head + body
    times = []
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(clients):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            client.sendall(request)
            selector.register(client, selectors.EVENT_READ, [time.perf_counter(), b""])
        end = time.perf_counter() + seconds
        while time.perf_counter() < end or not times:
            for key, _ in selector.select():
                key.data[1] += key.fileobj.recv(4096)
                if key.data[1].endswith((b"}", b"]")):
                    assert key.data[1].startswith(b"HTTP/1.1 200"), key.data[1]
                    times.append(time.perf_counter() - key.data[0])
                    key.data[:] = time.perf_counter(), b""
                    key.fileobj.sendall(request)
    return np.array(times)


def http(urls: list[str]) -> Rows:
    for url, durable in itertools.product(urls, (True, False)):
        with _started(url, wait=0) as service:
            service.decide({"city": "city 7", "age": 41, "member": True})
            service.learn()
            service.configure(wait=600, durable=durable)
        served = _server("-m", "ulmc", "serve", url, "--port", "0")
        with served as ours, _server("-c", EMPTY_APP) as empty:
            for clients in (1, 16):
                counts = np.zeros(2)
                # They take turns, after one to warm up.
                for turn in range(5):
                    counts += [bool(turn) * len(_call_for(p, 0.5, clients)) for p in (ours, empty)]
                rates = (f"{count / 2:,.0f}" for count in counts)
                share = counts[0] / counts[1]
                yield [url.partition(":")[0], durable, clients, *rates, f"{share:.2f}"]


def publishing(url: str) -> Rows:
    """Every decision is learned at once, so the large policy is published again and again."""
    large = ulmc.ThompsonSampling(5, ulmc.Logistic(), seed=0)
    users = [{"city": f"city {index}", "age": 41, "member": True} for index in range(100_000)]
    large.update_many(np.arange(len(users)) % 5, np.arange(len(users)) % 7 == 0, users)
    with _started(url, wait=0) as service:
        service.publish(large)
    with _server("-m", "ulmc", "serve", url, "--port", "0", "--every", "1") as port:
        _call_for(port, 0.1, 1)
        times = _call_for(port, 15, 1) * 1e3
    slow = (f"{x:.1f}" for x in (np.quantile(times, 0.99), times.max()))
    yield [f"{len(times):,}", *slow, verdict(times.max() < 100)]


def catalogue(urls: list[str]) -> Rows:
    """Slates of 10 from 20,000 stored items, each time without 50 that the user has seen.

    The policy has learned 5,000 rows. It learns the slates too, so it is published meanwhile.
    """
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(20_000, 32))
    items = [
        {"id": row, "genre": f"genre {row % 20}", "embedding": embedding}
        for row, embedding in enumerate(embeddings.tolist())
    ]
    shown = rng.integers(len(items), size=5000)
    likes = rng.random(len(shown)) < expit(embeddings[shown, 0] - 2)
    users = [{"user_id": row % 500, "city": f"city {row % 20}"} for row in range(len(shown))]
    policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0)
    policy.update_many([items[row] for row in shown], likes, contexts=users)
    body = json.dumps({"k": 10, "context": users[7], "exclude": shown[:50].tolist()}).encode()
    for url in urls:
        _erase(url)
        start = time.perf_counter()
        ulmc.Service(url, policy, items=items, wait=5).close()
        storing = time.perf_counter() - start
        with _server("-m", "ulmc", "serve", url, "--port", "0") as port:
            _call_for(port, 0.5, 1, b"/slate", body)
            times = _call_for(port, 15, 1, b"/slate", body) * 1e3
        figures = (f"{x:.1f}" for x in (storing, *np.quantile(times, [0.5, 0.99, 1])))
        yield [url.partition(":")[0], *figures, verdict(np.median(times) < 10)]


def status(urls: list[str]) -> Rows:
    """The two million decisions are copies of one, and the newest tenth of them wait."""
    for url in urls:
        engine = sa.create_engine(url)
        with _started(url) as service, engine.connect() as connection:
            service.decide({"city": "Oslo", "age": 41})
            connection.exec_driver_sql(
                """INSERT INTO ulmc_decisions
                    (id, time, arm, probability, slot, context, offer, batch, reward, reward_time)
                WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000000)
                SELECT 'n' || i, time - i * 0.003, arm, probability, 0, context, offer, i / 200000,
                    CASE WHEN mod(i, 20) = 0 THEN 1 END, CASE WHEN mod(i, 20) = 0 THEN time END
                FROM n, ulmc_decisions"""
            )
            connection.exec_driver_sql("ANALYZE" if "postgres" in url else "SELECT 1")
            connection.commit()
            start = time.perf_counter()
            service.status()
            seconds = time.perf_counter() - start
        engine.dispose()
        yield [url.partition(":")[0], f"{seconds:.2f}", verdict(seconds < 1)]


def main() -> None:
    parser = command_line(
        __doc__, ["speed", "http", "catalogue", "publishing", "status", "growth", "regret", "late"]
    )
    parser.add_argument(
        "--postgres", metavar="URL", help="a scratch database: its service is erased"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/service.db"
        urls = [url, args.postgres] if args.postgres else [url]
        if "http" in args.only:
            header = ["Database", "Durable", "Clients", "A second", "An empty route", "Share"]
            print_table(header, http(urls))
        if "catalogue" in args.only:
            header = ["Database", "Storing, s", "Median, ms", "99th percentile", "Slowest"]
            print_table([*header, "Under 10"], catalogue(urls))
        if "publishing" in args.only:
            header = ["Requests", "99th percentile, ms", "Slowest, ms", "Under 100"]
            print_table(header, publishing(url))
        if "status" in args.only:
            print_table(["Status of two million", "Seconds", "Under 1"], status(urls))
        if "speed" in args.only:
            print_table(["Database", "Workers", "A second", "99th percentile, ms"], speed(urls))
        if "growth" in args.only:
            print_table(["Decisions on SQLite", "µs each"], growth(url))
        if "regret" in args.only:
            print_table(["One policy", "8 workers", "Within 1.3 times"], regret(url))
        if "late" in args.only:
            print_table(["Four offers for three weeks", "Purchases lost"], late())


if __name__ == "__main__":
    main()
