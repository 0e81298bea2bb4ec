"""Measure a Service: decisions a second, their cost as the table grows, and its regret."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import sqlalchemy as sa
from scipy.special import expit

import ulmc
from common import Floats, Rows, command_line, mean_and_error, print_table, verdict
from ulmc.serving import schema

DECISIONS = 5000


def _started(url: str, arms: int = 5, wait: float = 600) -> ulmc.Service:
    engine = sa.create_engine(url)
    schema.metadata.drop_all(engine)
    engine.dispose()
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


def main() -> None:
    parser = command_line(__doc__, ["speed", "growth", "regret"])
    parser.add_argument(
        "--postgres", metavar="URL", help="a scratch database: its service is erased"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/service.db"
        if "speed" in args.only:
            urls = [url, args.postgres] if args.postgres else [url]
            print_table(["Database", "Workers", "A second", "99th percentile, ms"], speed(urls))
        if "growth" in args.only:
            print_table(["Decisions on SQLite", "µs each"], growth(url))
        if "regret" in args.only:
            print_table(["One policy", "8 workers", "Within 1.3 times"], regret(url))


if __name__ == "__main__":
    main()
