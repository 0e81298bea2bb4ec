"""Measure how time and memory grow with observations, arms, features and threads."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

import problems
import ulmc
from common import Rows, command_line, cpu_seconds, print_table, resident_bytes, verdict

D, ARMS, MILLION = 32, 5, 1_000_000


def at_most(what: str, value: float, limit: float) -> list[str]:
    return [what, f"{value:,.2f}", f"≤ {limit:g}", verdict(value <= limit)]


class Stream:
    """A default policy that plays logistic arms, a round at a time."""

    def __init__(self, arms: int) -> None:
        self.policy = ulmc.ThompsonSampling(arms, ulmc.Logistic(), seed=0)
        self.rng = np.random.default_rng(0)
        self.slopes = self.rng.normal(size=(D, arms)) / np.sqrt(D)
        self.slowest_call = 0.0

    def play(self, rounds: int) -> float:
        """Return the mean CPU time of a round, over blocks of 1,000 whose inputs are not timed."""
        total, clock = 0.0, time.thread_time
        for _ in range(rounds // 1000):
            contexts = self.rng.normal(size=(1000, D))
            chances = expit(contexts @ self.slopes)
            clicks = (self.rng.random(chances.shape) < chances).astype(float).tolist()
            for context, rewards in zip(contexts, clicks, strict=True):
                start = clock()
                arm = self.policy.select(context)
                between = clock()
                self.policy.update(arm, rewards[arm], context)
                end = clock()
                total += end - start
                self.slowest_call = max(self.slowest_call, between - start, end - between)
        return total / rounds


def history() -> Rows:
    Stream(ARMS).play(1000)  # so that memory for code and scratch is not counted
    stream, empty = Stream(ARMS), resident_bytes()
    stream.play(10_000)
    early = stream.play(10_000)
    stream.play(MILLION - 20_000)
    full = resident_bytes()
    late = stream.play(10_000)
    yield [
        "round after 10,000 observations, with the clock's cost, µs",
        f"{early * 1e6:.1f}",
        "",
        "",
    ]
    yield at_most("round after a million, relative to that", late / early, 2)
    yield at_most("slowest call, ms", stream.slowest_call * 1e3, 20)
    yield at_most(
        "memory / rows of features and reward", (full - empty) / (MILLION * 8 * (D + 1)), 1.3
    )

    context, before = np.ones(D), resident_bytes()
    for _ in range(MILLION):
        stream.policy.select(context)
    # One byte a call would come to 1 MB.
    yield at_most("memory added by a million selects, MB", (resident_bytes() - before) / 1e6, 0.5)


def _slope(what: str, seconds: dict[int, float]) -> list[str]:
    slope = np.polyfit(np.log(list(seconds)), np.log(list(seconds.values())), 1)[0]
    costs = ", ".join(f"{cost * 1e6:,.1f} µs at {size:,}" for size, cost in seconds.items())
    return at_most(f"exponent of a round's time in {what} ({costs})", slope, 1.15)


def arms() -> Rows:
    yield _slope(
        "the arms", {count: Stream(count).play(100 * count) for count in (10, 30, 100, 300)}
    )


def dimension() -> Rows:
    def seconds(d: int, rounds: int = 1000) -> float:
        work = partial(problems.paper_regret, *problems.paper_problem(10, d), rounds)
        return cpu_seconds(work, repeats=3) / rounds

    yield _slope("d, paper's model", {d: seconds(d) for d in (30, 100, 300, 1000)})


def threads() -> Rows:
    X, y = problems.logistic_rows(100_000, D)
    played = (np.arange(len(y)) % ARMS).tolist()

    def work(seed: int) -> None:
        policy = ulmc.ThompsonSampling(ARMS, ulmc.Logistic(), seed=seed)
        policy.update_many(played, y, X)
        policy.select_many(X)

    def wall_seconds(workers: int) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(work, range(2)))
        return time.perf_counter() - start

    one, two = (min(wall_seconds(workers) for _ in range(3)) for workers in (1, 2))
    yield ["gain of two policies on two threads, in batch calls", f"{one / two:.2f}", "", ""]


def imports() -> Rows:
    def seconds(module: str) -> float:
        code = f"from time import perf_counter as t; s = t(); import {module}; print(t() - s)"
        return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(10))

    yield at_most("import ulmc / import numpy", seconds("ulmc") / seconds("numpy"), 2)


def main() -> None:
    parts = {part.__name__: part for part in (history, arms, dimension, threads, imports)}
    args = command_line(__doc__, parts).parse_args()
    threadpool_limits(1)
    rows = (row for name in args.only for row in parts[name]())
    print_table(["Measure", "Value", "Target", "Met"], rows)


if __name__ == "__main__":
    main()
