"""The synthetic inputs of the survey, in two sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import ulmc

ROLES = {"arm": "offer", "reward": "bought", "propensity": "chance"}
FEATURES = ["region", "browser", "member", "tenure", "basket"]


class Case(NamedTuple):
    """A call to time, and the simpler work that it is measured against."""

    name: str
    call: Callable[[], object]
    yardstick_name: str
    yardstick: Callable[[], object]


@dataclass
class Inputs:
    """A shop's log, with its policies and files. Each is made when it is first needed."""

    folder: Path
    rows: int
    arms: int
    item_count: int
    width: int  # of an array of features
    decisions: int  # in a service's database

    @cached_property
    def log(self) -> pd.DataFrame:
        rng = np.random.default_rng(1)
        played = rng.integers(self.arms, size=self.rows)
        tenure = rng.integers(120, size=self.rows)
        chances = expit(tenure / 60 * np.cos(played) - 2)
        columns = {
            "region": [f"region {index}" for index in rng.integers(25, size=self.rows)],
            "browser": rng.choice(["chrome", "edge", "firefox", "safari"], self.rows),
            "member": rng.random(self.rows) < 0.3,
            "tenure": tenure,
            "basket": rng.lognormal(3, 1, self.rows).round(2),
            "offer": np.array(self.labels)[played],
            "bought": (rng.random(self.rows) < chances).astype(int),
            "chance": 1 / self.arms,
        }
        return pd.DataFrame(columns)

    @cached_property
    def rich_log(self) -> pd.DataFrame:
        """The log with a time, a visitor's id and some free text."""
        rng = np.random.default_rng(2)
        seconds = np.sort(rng.integers(60 * 86_400, size=self.rows))
        words = rng.zipf(1.3, (self.rows, 6)) % 2000
        return self.log.assign(
            at=pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, unit="s"),
            visitor=[f"v{index}" for index in rng.integers(self.rows // 4, size=self.rows)],
            query=[" ".join(f"word{index}" for index in row) for row in words.tolist()],
        )

    @cached_property
    def labels(self) -> list[str]:
        return [f"offer {index}" for index in range(self.arms)]

    @cached_property
    def contexts(self) -> list[dict[str, Any]]:
        return self.log[FEATURES].to_dict("records")

    @cached_property
    def array(self) -> np.ndarray:
        """Up to 10,000 rows of numeric features."""
        return np.random.default_rng(3).normal(size=(min(self.rows, 10_000), self.width))

    @cached_property
    def items(self) -> list[dict[str, Any]]:
        return [
            {"id": f"item {index}", "brand": f"brand {index % 17}", "price": 5 + index * 7 % 90}
            for index in range(self.item_count)
        ]

    @cached_property
    def item_log(self) -> pd.DataFrame:
        """A log of up to 10,000 rows whose arms are the items."""
        log = self.log[:10_000].drop(columns=["offer", "chance"])
        shown = np.random.default_rng(4).integers(self.item_count, size=len(log))
        return log.assign(id=[f"item {index}" for index in shown])

    @cached_property
    def csv(self) -> Path:
        path = self.folder / "log.csv"
        self.log.to_csv(path, index=False)
        return path

    @cached_property
    def policy_file(self) -> Path:
        path = self.folder / "policy.ulmc"
        policy = ulmc.ThompsonSampling(self.labels, ulmc.Logistic(), seed=0)
        policy.update_many(self.log["offer"], self.log["bought"], self.log[FEATURES])
        policy.save(path)
        return path

    @cached_property
    def shared_file(self) -> Path:
        path = self.folder / "shared.ulmc"
        items = pd.DataFrame(self.items)
        ulmc.fit(self.item_log, arm="id", reward="bought", items=items, seed=0).save(path)
        return path

    @cached_property
    def database(self) -> Path:
        """A service's database, all of whose decisions have been learned."""
        path = self.folder / "service.db"
        policy = ulmc.load(self.policy_file)
        with ulmc.Service(url_of(path), policy, durable=False) as service:
            rewards = self.log["bought"][: self.decisions]
            for context, bought in zip(self.contexts, rewards, strict=False):
                decision = service.decide(context)
                if bought:
                    service.reward(decision.id, 1)
            service.configure(wait=0)
            service.learn()
            service.configure(wait=600)
        return path


def url_of(database: Path) -> str:
    return f"sqlite:///{database}"


def small(folder: Path) -> Inputs:
    return Inputs(folder, rows=1000, arms=3, item_count=30, width=4, decisions=300)


def large(folder: Path) -> Inputs:
    return Inputs(folder, rows=100_000, arms=40, item_count=3000, width=60, decisions=8000)
