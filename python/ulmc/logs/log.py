"""A log's checked columns, and how they are passed to a policy to learn from or to score."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ulmc.features.columns import Column
from ulmc.features.encoding import Encoding
from ulmc.features.inputs import Features
from ulmc.features.spelling import fold_name, listing
from ulmc.logs.leaks import restates_reward
from ulmc.logs.offers import Offered
from ulmc.logs.outcomes import Outcomes
from ulmc.models import Model
from ulmc.policies.answers import DEFAULT_FLOOR
from ulmc.policies.base import engine_of
from ulmc.policies.loading import Policy, load
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.tabulating import probability_table, reward_table
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support import notices
from ulmc.support.checks import Floats, Label
from ulmc.support.types import Batch, Source
from ulmc.tables.features import ColumnSelection, announce, choose_features
from ulmc.tables.items import ID_COLUMN, Items
from ulmc.tables.notices import CHUNK_ROWS, logger
from ulmc.tables.raw import RawRows, Selection
from ulmc.tables.table import Table

PolicySource: TypeAlias = Policy | str | os.PathLike[str]

_MOST_BATCH_CELLS = 2**22  # a batch's rows times the items


class Inputs(NamedTuple):
    """What a policy is shown: a table's contexts and, if it is shared, a catalogue's items."""

    contexts: RawRows
    items: Items | None = None
    candidates: RawRows | None = None  # the items' features

    @classmethod
    def of(
        cls, policy: Policy, table: Table, taken: list[str], items: Items | None, learning: bool
    ) -> Self:
        """Read the policy's features. The `taken` columns have other roles, such as the reward."""
        engine = engine_of(policy)
        contexts = _raw_rows(table, engine.context_features, taken, learning)
        if items is None:
            return cls(contexts)
        candidates = _raw_rows(items.table, engine.item_features, [items.column], learning)
        # This call only checks the items. Later, a bad one would be blamed on a row of the log.
        candidates.encoded(slice(None))
        return cls(contexts, items, candidates)

    def narrowed(self, policy: Policy) -> Self:
        """Return the inputs for a policy that takes some of the same columns."""
        encoding = engine_of(policy).context_features.named or Encoding.numeric(())
        return self._replace(contexts=self.contexts.with_encoding(encoding))

    @property
    def batch_rows(self) -> int:
        items = len(self.items.ids) if self.items else 1
        return max(1, min(CHUNK_ROWS, _MOST_BATCH_CELLS // items))

    def expected_rewards(self, policy: Policy, rows: Selection) -> Floats:
        """Return a row for each of these contexts, and a column for each arm or item."""
        with self.contexts.locating_errors(rows):
            return reward_table(policy, self.contexts[rows], self._item_batch)

    def probabilities(
        self, policy: Policy, rows: Selection, offered: Offered, floor: float = DEFAULT_FLOOR
    ) -> Floats:
        """Return a row for each of these contexts, and a column for each arm or item."""
        eligible, values, costs = offered
        contexts, candidates = self.contexts[rows], self._item_batch
        with self.contexts.locating_errors(rows):
            return probability_table(policy, contexts, candidates, eligible, floor, values, costs)

    @property
    def _item_batch(self) -> Batch | None:
        return self.candidates[:] if self.candidates else None


@dataclass(frozen=True, eq=False)
class Log:
    """What was played in some `rows` of a table, in which context, and what it earned."""

    rows: NDArray[np.intp]
    arms: NDArray[np.object_]
    rewards: Floats
    inputs: Inputs
    weights: Floats | None = None
    times: Floats | None = None
    slots: NDArray[np.intp] | None = None

    @classmethod
    def of(cls, outcomes: Outcomes, policy: Policy, times: Floats | None = None) -> Self:
        """Return all of a log's rows, with the features that a policy is to learn from."""
        inputs = Inputs.of(policy, outcomes.table, outcomes.taken, outcomes.items, learning=True)
        arms = np.array(outcomes.arms, object)[outcomes.played]
        rows = np.arange(len(arms))
        return cls(rows, arms, outcomes.rewards, inputs, outcomes.counts, times, outcomes.slots)

    def teach(self, policy: Policy, rows: Selection) -> None:
        """Update a policy with some rows. An error names a refused value's row and column."""
        contexts, items, candidates = self.inputs
        played = self.arms[rows]
        names = contexts.encoding.feature_names
        if items and candidates:
            played = candidates[items.rows_of(played)]
            names += candidates.encoding.feature_names
        table_rows = self.rows[rows]
        has_context = items is None or engine_of(policy).is_crossed
        batch = contexts[table_rows] if has_context else None
        # Only the columns that exist are passed, as a subclass may not accept these arguments.
        columns = {"weights": self.weights, "times": self.times, "slots": self.slots}
        options = {name: values[rows] for name, values in columns.items() if values is not None}
        # Outlying rewards were named by their rows when the table was read.
        with contexts.locating_errors(table_rows, names), notices.muted():
            policy.update_many(played, self.rewards[rows], contexts=batch, **options)


def as_policy(policy: PolicySource, has_items: bool) -> Policy:
    """Return the policy, loaded if it is a path, refusing one that these tables cannot serve."""
    found = load(policy) if isinstance(policy, str | os.PathLike) else policy
    if not isinstance(found, Policy):
        raise TypeError(
            "policy must be a ThompsonSampling, a SharedThompsonSampling or a path, "
            f"not {type(found).__name__}"
        )
    subject = "this is" if found is policy else f"{policy} holds"
    if isinstance(found, SharedThompsonSampling) and not has_items:
        raise ValueError(f"{subject} a shared policy, which has no fixed arms: give it --items")
    if isinstance(found, ThompsonSampling) and has_items:
        raise ValueError(f"{subject} a policy with arms of its own, which takes no --items")
    spec = engine_of(found).spec
    if spec.vector_rewards:
        raise ValueError(f"a {spec.family} policy observes vectors, which a log does not hold")
    return found


def new_policy(outcomes: Outcomes, model: Model, seed: int | None) -> Policy:
    if outcomes.items:
        return SharedThompsonSampling(model, seed=seed)
    return ThompsonSampling(outcomes.arms, model, seed=seed)


def names_of(*policies: Policy) -> list[Label]:
    """Return the columns that these policies read from a table of contexts."""
    encodings = (engine_of(policy).context_features.encoding for policy in policies)
    return [name for encoding in encodings if encoding for name in encoding.names]


def arms_of(policy: Policy | None, items: Items | None) -> Sequence[Label]:
    """Return the items' ids if there are items, or else the policy's arms, if it has any."""
    if items:
        return items.ids
    return policy.arms if isinstance(policy, ThompsonSampling) else ()


def read_items(source: Source | None, policy: Policy | None, arm: str | None) -> Items | None:
    """Read a catalogue. Its ids are in the column that the policy has noted, or else in `arm`."""
    if source is None:
        return None
    column = engine_of(policy).notes.get(ID_COLUMN, arm) if policy else arm
    if column is None:
        raise ValueError("the policy was not made by fit: name the items' id column with --arm")
    return Items(source, column)


def choose_columns(
    policy: Policy, outcomes: Outcomes, choice: ColumnSelection
) -> tuple[list[Column], list[Column]]:
    """Return the feature columns of a context and of an item, as suits the policy's model."""
    dense_only = not engine_of(policy).takes_sparse
    table, taken, items = outcomes.table, outcomes.taken, outcomes.items
    if items:
        context_columns, item_columns = items.choose_features(
            table, taken, choice, dense_only=dense_only
        )
        announce("item features", item_columns)
    else:
        context_columns = choose_features(table, taken, choice, dense_only=dense_only)
        item_columns = []
    # A column that was asked for stays. So does a service's, which came before the choice.
    asked = {fold_name(name) for names in choice.listed(table) for name in names}
    for column in [] if outcomes.offers else list(context_columns):
        if fold_name(column.name) not in asked and restates_reward(outcomes, column.name):
            logger.warning(
                f"left out column {column.name!r}: it shows exactly where the reward is 0, so it "
                "seems to be an outcome (--features keeps it)"
            )
            context_columns.remove(column)
    announce("features", context_columns)
    return context_columns, item_columns


def _raw_rows(table: Table, features: Features, taken: list[str], learning: bool) -> RawRows:
    """Read a table's features by name or, if the policy learned from arrays, by position."""
    if features.named is not None:
        return RawRows(table, features.named, learning=learning)
    width = features.array_length
    names = [name for name in table.columns if name not in (*taken, *table.index)] if width else []
    if width and len(names) != width:
        raise ValueError(
            f"the policy learned from arrays of {width} unnamed features, so {table.name} needs "
            f"exactly those, in order, but has {len(names)}: {listing(names)}"
        )
    if width:
        logger.warning(f"the policy's features have no names: taking {listing(names)} in order")
    return RawRows(table, Encoding.numeric(names), named=False)
