"""Choosing an arm for each row of a table."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from ulmc.logs.log import Contexts, PolicySource, as_policy, encoding_of
from ulmc.policies.answers import checked_floor
from ulmc.policies.tabular import Tabular
from ulmc.support import checks
from ulmc.tables.notices import chunks
from ulmc.tables.table import Source, read_table


def decide(
    policy: PolicySource, contexts: Source, *, floor: float | None = None, seed: int | None = None
) -> Any:
    """Return a data frame with an `arm` drawn for each context, and its `probability`.

    `policy` is a policy or its file, and is not changed. `contexts` is a path or a data frame,
    whose index is kept; its columns are matched by name. One seed gives the same draws for the
    same policy and contexts, and independent draws for others.
    `floor` is the share of the probability that is spread evenly.
    """
    seed, floor = checks.seed(seed), checked_floor(floor)
    policy = as_policy(policy)
    view = Tabular(policy)
    table = read_table(contexts, view.encoding.names if view.encoding else ())
    features = Contexts(table, encoding_of(policy, table, []))
    chosen, chance = np.empty(table.rows, dtype=np.intp), np.empty(table.rows)
    for rows in chunks(table.rows, "Deciding"):
        batch = features[rows]
        probabilities = view.probabilities(batch, floor)
        # The saved generator would deal the same numbers to every batch that is decided from one
        # file, so the stream depends on the batch.
        checksum = zlib.crc32(batch.tobytes() + probabilities.tobytes())
        rng = np.random.default_rng([seed, rows.start, checksum])
        draws = rng.random((len(batch), 1))
        chosen[rows] = (probabilities.cumsum(axis=1)[:, :-1] <= draws).sum(axis=1)
        chance[rows] = probabilities[np.arange(len(batch)), chosen[rows]]
    index = contexts.index if isinstance(contexts, pd.DataFrame) else None
    return pd.DataFrame({"arm": pd.Index(policy.arms)[chosen], "probability": chance}, index=index)
