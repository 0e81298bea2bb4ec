"""Choosing an arm for each row of a table."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from ulmc.logs.log import Inputs, PolicySource, arms_of, as_policy, read_items
from ulmc.policies.answers import checked_floor
from ulmc.policies.labels import label_index
from ulmc.policies.tabular import Tabular
from ulmc.support import checks
from ulmc.tables.notices import chunks
from ulmc.tables.reading import Source, read_table


def decide(
    policy: PolicySource,
    contexts: Source,
    *,
    items: Source | None = None,
    arm: str | None = None,
    floor: float | None = None,
    seed: int | None = None,
) -> Any:
    """Return a data frame with an `arm` drawn for each context, and its `probability`.

    `policy` is a policy or its file, and is not changed. `contexts` is a path or a data frame,
    whose index is kept; its columns are matched by name. One seed gives the same draws for the
    same policy and contexts, and independent draws for others.
    `floor` is the share of the probability that is spread evenly.

    A shared policy chooses among the rows of the table `items`, and its arms are their ids. `arm`
    names the column of ids, for a policy that `fit` did not make.
    """
    seed, floor = checks.seed(seed), checked_floor(floor)
    if arm is not None and items is None:
        raise ValueError("--arm names the id column of --items, which was not given")
    policy = as_policy(policy, items)
    catalogue = read_items(items, policy, arm)
    encoding = Tabular(policy).context.encoding
    table = read_table(contexts, encoding.names if encoding else ())
    inputs = Inputs.of(policy, table, [], catalogue, learning=False)
    chosen, chance = np.empty(table.rows, dtype=np.intp), np.empty(table.rows)
    for rows in chunks(table.rows, "Deciding", inputs.batch_rows):
        answers = inputs.answers(policy, rows)
        batch, probabilities = answers.contexts, answers.probabilities(floor)
        # The saved generator would deal the same numbers to every batch that is decided from one
        # file, so the stream depends on the batch.
        checksum = zlib.crc32(batch.tobytes() + probabilities.tobytes())
        rng = np.random.default_rng([seed, rows.start, checksum])
        draws = rng.random((len(batch), 1))
        chosen[rows] = (probabilities.cumsum(axis=1)[:, :-1] <= draws).sum(axis=1)
        chance[rows] = probabilities[np.arange(len(batch)), chosen[rows]]
    index = contexts.index if isinstance(contexts, pd.DataFrame) else None
    arms = label_index(arms_of(policy, catalogue))
    return pd.DataFrame({"arm": arms[chosen], "probability": chance}, index=index)
