"""One run of a sweep: plain data that any process, on any machine, can carry out."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from ulmc._core import version as VERSION
from ulmc.experiments import contenders, problems
from ulmc.simulation import simulate

Settings = dict[str, Any]
# The regret at each checkpoint, or why there is none.
Outcome = list[float] | str


@dataclass(frozen=True)
class Job:
    """Everything that a run's result depends on. `digest` is that of its data file, if any."""

    environment: Settings
    digest: str | None
    policy: Settings
    seed: int
    checkpoints: list[int]
    version: str = VERSION

    @cached_property
    def key(self) -> str:
        """A name that changes whenever the result could, and not when the data file moves."""
        environment = self.environment | {"file": self.digest}
        identity = [environment, self.policy, self.seed, self.checkpoints, self.version]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]


def perform(job: Job) -> Outcome:
    """Carry out a job, whose failure must not end the sweep."""
    try:
        return _regret(job)
    except Exception as error:
        return describe(error)


def describe(error: Exception) -> str:
    """Return an error's type and message."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _regret(job: Job) -> list[float]:
    if job.version != VERSION:
        raise ValueError(f"the sweep uses ulmc {job.version}, but this worker has {VERSION}")
    problem = build_problem(job.environment, job.digest, job.seed)
    policy = contenders.build(problem, job.seed, **job.policy)
    regret = simulate(problem.environment, policy, job.checkpoints[-1], seed=job.seed).regret
    return [float(regret[point - 1]) for point in job.checkpoints]


def build_problem(environment: Settings, digest: str | None, seed: int) -> problems.Problem:
    """Return the problem that `environment` describes. A process reads a data file only once."""
    if digest is not None:
        return _from_file(json.dumps(environment), digest)
    return _build(seed, **environment)


def file_digest(path: str) -> str:
    """Return a hash of the file's contents."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _build(seed: int, kind: str, **settings: Any) -> problems.Problem:
    return problems.KINDS[kind](seed, **settings)


@lru_cache(maxsize=2)
def _from_file(environment: str, digest: str) -> problems.Problem:
    settings = json.loads(environment)
    if file_digest(settings["file"]) != digest:
        raise ValueError(f"{settings['file']} is not the file that the sweep started with")
    return _build(0, **settings)
