"""A server's measurements, for Prometheus.

Each worker counts in a file of its own, in the folder that PROMETHEUS_MULTIPROC_DIR names. The
worker that is asked adds up all the files.
"""

import time
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_REQUESTS = prometheus.Counter("ulmc_requests", "Requests that were answered", ["route", "status"])
_SECONDS = prometheus.Histogram(
    "ulmc_request_seconds",
    "The time that a request took",
    ["route"],
    buckets=[0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10],
)
_DECISIONS = prometheus.Counter("ulmc_decisions", "Decisions that were answered", ["arm"])
_REWARDS = prometheus.Counter("ulmc_rewards", "Rewards that were reported", ["counted"])


@cache  # looking labels up takes longer than counting
def _series(metric: Any, *labels: str) -> Any:
    return metric.labels(*labels)


def count_request(route: str, status: int, seconds: float) -> None:
    _series(_REQUESTS, route, str(status)).inc()
    _series(_SECONDS, route).observe(seconds)


def count_decision(arm: Any) -> None:
    # Encoding replaces half of a surrogate pair, which is not valid UTF-8.
    _series(_DECISIONS, str(arm).encode(errors="replace").decode()).inc()


def count_reward(counted: bool) -> None:
    _series(_REWARDS, str(counted).lower()).inc()


def exposition(status: dict[str, Any] | None) -> bytes:
    """Return the text to scrape. `status` is None while the database is down."""
    registry = prometheus.CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    registry.register(_Status(status))
    return prometheus.generate_latest(registry)


class _Status(Collector):
    def __init__(self, status: dict[str, Any] | None) -> None:
        self._status = status

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status
        yield GaugeMetricFamily("ulmc_database_up", "1 if the database answers", status is not None)
        if status is None:
            return
        yield GaugeMetricFamily("ulmc_problems", "Those that status names", len(status["problems"]))
        for name in ("waiting", "overdue", "refused"):
            yield GaugeMetricFamily(f"ulmc_{name}", f"Decisions that are {name}", status[name])
        for name in ("last_decision", "last_reward", "last_learning"):
            if status[name] is not None:
                age = time.time() - datetime.fromisoformat(status[name]).timestamp()
                yield GaugeMetricFamily(f"ulmc_{name}_age_seconds", "The time since then", age)
