"""A service's decisions as tables."""

import json
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ulmc.features.plain import from_plain
from ulmc.policies.labels import label_index
from ulmc.serving.database import Database
from ulmc.serving.schema import WAITING, decisions


class History(NamedTuple):
    own: Any  # id, time, arm, probability, reward and slot
    contexts: Any
    candidates: Any
    is_final: Any  # its wait is over, and the policy did not refuse it
    is_late: Any  # a reward came after its wait

    def frame(self) -> Any:
        """Return one table. A feature whose name is taken gets its table's name in front."""
        frame = self.own if self.own["slot"].any() else self.own.drop(columns="slot")
        for side, part in (("context", self.contexts), ("candidate", self.candidates)):
            taken = {name: f"{side}.{name}" for name in part if name in frame}
            frame = pd.concat([frame, part.rename(columns=taken)], axis=1)
        return frame


def read_history(database: Database, settings: Any) -> History:
    now, names = time.time(), [column.name for column in decisions.c]
    rows = database.rows(decisions.select().order_by(decisions.c.time, decisions.c.slot))
    stored = pd.DataFrame(rows, columns=names)
    is_waiting = (stored["batch"] == WAITING) & (stored["time"] > now - settings.wait)
    rewards = stored["reward"].astype(float)
    if settings.default_reward is not None:
        rewards = rewards.mask(rewards.isna() & ~is_waiting, settings.default_reward)
    own = stored[["id"]].assign(
        time=pd.to_datetime(stored["time"].astype(float), unit="s", utc=True),
        arm=label_index([json.loads(arm) for arm in stored["arm"]]),
        probability=stored["probability"],
        reward=rewards,
        slot=stored["slot"],
    )
    is_final = ~is_waiting & (stored["outcome"] != "refused")
    features = _features(stored["context"]), _features(stored["candidate"])
    return History(own, *features, is_final, stored["late_rewards"] > 0)


def _features(cells: Any) -> Any:
    return pd.DataFrame(list(map(_named, cells)), index=cells.index)


def _named(cell: Any) -> dict[Any, Any]:
    try:
        # Half of a surrogate pair is valid JSON, but no data frame can hold it.
        text = json.dumps(json.loads(cell), ensure_ascii=False).encode(errors="replace")
        row = from_plain(json.loads(text))
        if hasattr(row, "tocsr"):
            return {"x": {f"x{index}": x for index, x in zip(row.indices, row.data, strict=True)}}
        return (
            row
            if isinstance(row, dict)
            else {f"x{i}": x for i, x in enumerate(np.ravel(row or []))}
        )
    except (ValueError, TypeError, LookupError):  # no candidate, or a damaged row
        return {}
