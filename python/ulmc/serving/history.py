"""A service's decisions as tables."""

import json
import time
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ulmc.features.plain import from_plain
from ulmc.policies.labels import label_index
from ulmc.serving.choosing import candidate_key
from ulmc.serving.database import WHOLE_TABLE, Database
from ulmc.serving.records import in_period
from ulmc.serving.schema import CLOCK_SLACK, WAITING, decisions
from ulmc.serving.settings import ServiceSettings
from ulmc.support.times import Time


class History(NamedTuple):
    """The stored decisions. Each field has one row or item for each decision."""

    own: pd.DataFrame  # the columns that `frame` starts with
    contexts: pd.DataFrame  # the context's features
    candidates: pd.DataFrame  # the chosen candidate's features
    keys: pd.Series  # how the offers name the chosen arm or candidate
    by_id: pd.Series  # it chose among the stored items, so its key is its arm
    offers: pd.Series  # dicts, as choosing.py describes; empty for a decision of schema 1
    is_final: pd.Series  # its wait is over, it was not refused, and it is not in the future
    is_late: pd.Series  # a reward came after its wait
    usages: list[dict[str, float]]  # by limit

    def frame(self) -> pd.DataFrame:
        """Return everything as one data frame, without the columns that are unused.

        A feature whose name is already taken gets the prefix "context." or "candidate.".
        """
        is_unused = {
            "slot": not self.own["slot"].any(),
            "holdout": not self.own["holdout"].any(),
            "late_reward": self.own["late_reward"].isna().all(),
            "slate": self.own["slate"].isna().all(),
        }
        frame = self.own.drop(columns=[name for name in is_unused if is_unused[name]])
        for name in ("eligible", "values", "costs", "probabilities"):
            cells = [offer.get(name) for offer in self.offers]
            # A single probability would only repeat the column `probability`.
            shortest_shown = 2 if name == "probabilities" else 1
            if any(len(cell) >= shortest_shown for cell in cells if cell):
                frame[name] = cells if name == "eligible" else [x and dict(x) for x in cells]
        if any(self.usages):
            frame["usage"] = self.usages
        if "probabilities" in frame and len(self.candidates.columns) and not self.by_id.all():
            frame["candidate_key"] = self.keys
        for side, part in (("context", self.contexts), ("candidate", self.candidates)):
            taken = {name: f"{side}.{name}" for name in part if name in frame}
            frame = pd.concat([frame, part.rename(columns=taken)], axis=1)
        return frame


def read_history(
    database: Database, settings: ServiceSettings, since: Time | None, until: Time | None
) -> History:
    order = decisions.c.time, decisions.c.slate, decisions.c.slot
    query = decisions.select().where(*in_period(since, until)).order_by(*order)
    now = time.time()
    # pandas would ask each of SQLAlchemy's rows for attributes that it is slow to deny.
    rows = list(map(tuple, database.rows(query, patience=WHOLE_TABLE)))
    stored = pd.DataFrame(rows, columns=decisions.c.keys())
    is_open = stored["batch"] == WAITING
    is_waiting = is_open & (stored["time"] > now - settings.wait)
    rewards = stored["reward"].astype(float)
    if settings.default_reward is not None:
        rewards = rewards.mask(rewards.isna() & is_open & ~is_waiting, settings.default_reward)
    arms = list(map(cache(json.loads), stored["arm"].tolist()))
    basics = stored[["id"]].assign(
        time=_moments(stored["time"]),
        arm=label_index(arms),
        probability=stored["probability"],
        reward=rewards,
        reward_time=_moments(
            stored["reward_time"].astype(float).fillna(stored["late_time"].astype(float))
        ),
        late_reward=stored["late_reward"].astype(float),
        slot=stored["slot"],
        slate=stored["slate"],
        holdout=stored["holdout"].astype(bool),
    )
    candidates = stored["candidate"].tolist()
    keys = [
        candidate_key(candidate) if isinstance(candidate, str) and not by_id else arm
        for arm, candidate, by_id in zip(arms, candidates, stored["by_id"], strict=True)
    ]
    offers = _dicts(stored["offer"])
    # A slate's lower slots leave its context, and what it was chosen from, to the top one.
    contexts = stored["context"].tolist()
    for row in np.flatnonzero(stored["context"] == ""):
        contexts[row] = contexts[row - 1]
        shared = {name: x for name, x in offers[row - 1].items() if name != "more"}
        offers[row] = shared | offers[row]
    # A decision from a clock that was ahead would make a fit forget all the others.
    is_usable = (stored["outcome"] != "refused") & (stored["time"] <= now + CLOCK_SLACK)
    return History(
        basics,
        _features(contexts),
        _features(candidates),
        pd.Series(keys, basics.index, object),
        stored["by_id"].astype(bool),
        pd.Series(offers, basics.index, object),
        ~is_waiting & is_usable,
        stored["late_rewards"] > 0,
        _dicts(stored["usage"]),
    )


def _dicts(cells: pd.Series) -> list[dict[str, Any]]:
    """Return a column of JSON objects as dicts. A NULL gives an empty one."""
    return [json.loads(cell) if isinstance(cell, str) else {} for cell in cells.tolist()]


def _moments(seconds: pd.Series) -> pd.Series:
    """Round down to microseconds. As `since` or `until`, a time then stands before its row."""
    fraction, whole = np.modf(seconds.astype(float))
    return pd.to_datetime(whole * 1e6 + np.floor(fraction * 1e6), unit="us", utc=True)


def _features(cells: list[Any]) -> pd.DataFrame:
    return pd.DataFrame(list(map(_named, cells)), index=range(len(cells)))


def _named(cell: Any) -> dict[Any, Any]:
    """Return a stored context or candidate as a dict. Unnamed features are x0, x1 and so on."""
    if not isinstance(cell, str):  # A policy with arms has no candidate.
        return {}
    try:
        plain = json.loads(cell)
        if "\\ud" in cell:  # half of a surrogate pair is valid JSON, but no data frame can hold it
            plain = json.loads(json.dumps(plain, ensure_ascii=False).encode(errors="replace"))
        row = from_plain(plain)
        if hasattr(row, "tocsr"):
            row = {"x": row}
        if not isinstance(row, dict):
            return {f"x{index}": x for index, x in enumerate(np.ravel(row or []))}
        return {name: _non_zeros(x) if hasattr(x, "tocsr") else x for name, x in row.items()}
    except (ValueError, TypeError, LookupError):  # The row is damaged.
        return {}


def _non_zeros(row: Any) -> dict[str, float]:
    return {f"x{index}": x for index, x in zip(row.indices, row.data, strict=True)}
