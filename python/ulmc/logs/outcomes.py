"""What a log says of each decision's outcome: its reward, its propensity and its weight."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ulmc.logs.description import OBSERVED, Description
from ulmc.support import times
from ulmc.support.checks import Floats, Label
from ulmc.support.types import Source
from ulmc.tables import rewards as reward_columns
from ulmc.tables.labels import read_ids
from ulmc.tables.notices import counted, logger
from ulmc.tables.reading import read_table
from ulmc.tables.table import Table
from ulmc.tables.times import read_times

_LARGEST_SLOT = 1e9
# If a larger share of rows has no arm, a blank probably stands for one, such as the control.
_MOST_BLANK_ARMS = 0.2


class Outcomes(NamedTuple):
    table: Table  # without the rows that were skipped
    names: dict[str, str]  # the table's column for each role that has one; the arm's first
    rewards: Floats  # for totals, the mean of each row's decisions
    counts: Floats | None  # the decisions in each row
    propensities: Floats | None
    unrewarded: int  # the rows that were skipped for want of a reward
    slots: Any = None  # whole numbers from 0, if a column has them

    @property
    def taken(self) -> list[str]:
        """The columns that cannot be features."""
        return list(self.names.values())

    def model(self, given: Any) -> Any:
        """Return the rewards' model, given as an object, a family's name or None."""
        column = self.names["reward"]
        are_totals = "out_of" in self.names
        return reward_columns.model_for(
            self.table, column, self.rewards, given, self.counts, are_totals
        )

    def has_fixed_split(self, arms: Any) -> bool:
        """Return whether no arm's propensity varies, as far as the log says."""
        if self.propensities is None:
            return True
        by_arm = pd.Series(self.propensities).groupby(pd.factorize(arms)[0])
        return bool((by_arm.max() == by_arm.min()).all())


def read_outcomes(source: Source, described: Description, features: Sequence[Label]) -> Outcomes:
    """Read a log, in which a policy will look for these `features`."""
    return outcomes_of(read_table(source, [*described.wanted, *features]), described)


def outcomes_of(table: Table, described: Description) -> Outcomes:
    """Read a table's outcomes, skipping the rows that cannot be used."""
    names = described.columns_in(table)
    count_column = names.get("weight") or names.get("out_of")
    table = _in_period(table, names, described)
    table = _with_arms(table, names["arm"])
    if count_column is not None:
        table = _with_decisions(table, names, count_column)

    first_slot = _first_slot(table, names["slot"]) if "slot" in names else 0
    rows_before = table.rows
    if described.successes is None:
        table, rewards = reward_columns.rows_with_reward(
            table, names["reward"], described.default_reward
        )
    else:
        rewards = reward_columns.successes(table, names["reward"], described.successes)
    counts = None if count_column is None else reward_columns.read_counts(table, count_column)
    if counts is not None and "out_of" in names:
        rewards = rewards / counts
    propensities = _propensities(table, names, described.stated_split(table), counts)
    slots = table.numbers(names["slot"]).astype(np.intp) - first_slot if "slot" in names else None
    unrewarded = rows_before - table.rows
    return Outcomes(table, names, rewards, counts, propensities, unrewarded, slots)


def _first_slot(table: Table, column: str) -> int:
    """Return the number of the top slot, since many logs count from 1."""
    slots = table.numbers(column)
    is_bad = (slots < 0) | (slots > _LARGEST_SLOT) | (slots % 1 != 0)
    table.refuse(column, is_bad, "a slot must be a whole number from 0")
    if slots.min() > 0:
        logger.warning(f"column {column!r} starts at {slots.min():g}: taking that as the top slot")
    return int(slots.min())


def _in_period(table: Table, names: dict[str, str], described: Description) -> Table:
    if described.since is None and described.until is None:
        return table
    since = -np.inf if described.since is None else times.bound("since", described.since)
    until = np.inf if described.until is None else times.bound("until", described.until)
    seconds = read_times(table, names["time"])
    is_within = (since <= seconds) & (seconds < until)
    if not is_within.any():
        raise ValueError(f"{table.name} has no rows in that period")
    logger.info(f"left out {counted(int((~is_within).sum()), 'row')} outside the period")
    return table.take(is_within)


def _with_arms(table: Table, column: str) -> Table:
    """Return the rows that name an arm."""
    is_blank = np.asarray(table.categories(column) == "")
    if not is_blank.any():
        return table
    table.refuse(
        column, is_blank & (is_blank.mean() > _MOST_BLANK_ARMS), "every row needs a value there"
    )
    rows = counted(int(is_blank.sum()), "row")
    logger.warning(f"{table.describe(column, is_blank)}: skipped {rows} without an arm")
    return table.take(~is_blank)


def _with_decisions(table: Table, names: dict[str, str], column: str) -> Table:
    """Return the rows whose count of decisions, in `column`, is above 0."""
    is_zero = reward_columns.read_counts(table, column) == 0
    if is_zero.all():
        raise ValueError(f"{table.name}: every weight in column {column!r} is 0")
    if not is_zero.any():
        return table
    if "out_of" in names:
        totals, _ = table.parse(names["reward"])
        has_total = np.abs(totals) > 0  # This is false for an empty cell, which is NaN.
        table.refuse(column, is_zero & has_total, f"column {names['reward']!r} has a total there")
    logger.warning(f"skipped {counted(int(is_zero.sum()), 'row')} of weight 0")
    return table.take(~is_zero)


def _propensities(
    table: Table, names: dict[str, str], split: float | str | None, counts: Floats | None
) -> Floats | None:
    if "propensity" in names:
        return reward_columns.read_propensities(table, names["propensity"])
    if split != OBSERVED:
        return None if split is None else np.full(table.rows, split, float)
    arms = pd.factorize(read_ids(table, names["arm"]))[0]
    sizes = np.bincount(arms, counts)
    return np.asarray(sizes[arms] / sizes.sum())
