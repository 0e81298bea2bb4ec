"""A log's checked columns, and the ways in which a policy meets them."""

import os
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ulmc.features.encoding import Encoding, listing
from ulmc.models.base import spec_of
from ulmc.policies.loading import load
from ulmc.policies.tabular import Tabular
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput
from ulmc.tables.features import feature_frame
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

PolicySource: TypeAlias = ThompsonSampling | str | os.PathLike[str]
Rows: TypeAlias = slice | NDArray[np.intp]


class Contexts:
    """A table's features, encoded a few rows at a time so that one-hot columns stay small."""

    def __init__(self, table: Table, encoding: Encoding) -> None:
        self.encoding = encoding
        self._frame = feature_frame(table, encoding)

    def __getitem__(self, rows: Rows) -> Floats:
        return self.encoding.rows(self._frame.iloc[rows])


@dataclass(frozen=True, eq=False)
class Log:
    """What was played in each row of a table, in which context, and what it earned."""

    table: Table
    arms: NDArray[Any]
    rewards: Floats
    contexts: Contexts

    def teach(self, policy: ThompsonSampling, rows: Rows) -> None:
        """Update a policy. If it refuses a value, name that by its place in the table."""
        try:
            policy.update_many(self.arms[rows], self.rewards[rows], self.contexts[rows])
        except BadInput as error:
            if error.row is None:
                raise
            place = self.table.place(np.arange(self.table.rows)[rows][error.row])
            names = self.contexts.encoding.feature_names
            column = "" if error.feature is None else f"column {names[error.feature]!r} "
            raise ValueError(f"{place}: {column}{error.reason}") from None


def as_policy(policy: PolicySource) -> ThompsonSampling:
    """Return the policy, loaded if it is a path, refusing one that a table cannot serve."""
    if isinstance(policy, str | os.PathLike):
        loaded = load(policy)
        if not isinstance(loaded, ThompsonSampling):
            raise ValueError(f"{policy} holds a shared policy, which has no fixed arms")
        policy = loaded
    if not isinstance(policy, ThompsonSampling):
        raise TypeError(f"policy must be a ThompsonSampling or a path, not {type(policy).__name__}")
    if (spec := spec_of(Tabular(policy).model)).vector_rewards:
        raise ValueError(f"a {spec.family} policy observes vectors, which a log does not hold")
    return policy


def encoding_of(policy: ThompsonSampling, table: Table, taken: list[str]) -> Encoding:
    """Return the policy's encoding. One that learned from arrays takes columns by position."""
    view = Tabular(policy)
    if view.encoding is not None:
        return view.encoding
    width = view.width
    names = [name for name in table.columns if name not in taken] if width else []
    if width and len(names) != width:
        raise ValueError(
            f"the policy learned from arrays of {width} unnamed features, so {table.name} needs "
            f"exactly those, in order, but has {len(names)}: {listing(names)}"
        )
    if width:
        logger.warning(f"the policy's features have no names: taking {listing(names)} in order")
    return Encoding.numeric(names)
