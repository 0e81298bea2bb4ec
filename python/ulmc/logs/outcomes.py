"""What a log says of each decision: its arm, its reward, its propensity and its weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.features.spelling import fold_name, listing
from ulmc.logs.checks import MOST_CHANCE, Split, is_lopsided
from ulmc.logs.grouping import Cells, Indices
from ulmc.logs.offers import Offer
from ulmc.logs.roles import OBSERVED, Roles
from ulmc.logs.totals import refuse_running_totals
from ulmc.models import Model
from ulmc.support import times
from ulmc.support.checks import Floats, Label, distinct
from ulmc.tables import rewards as reward_columns
from ulmc.tables.items import Items
from ulmc.tables.notices import counted, logger
from ulmc.tables.table import Mask, Table
from ulmc.tables.times import read_times

ArmReader: TypeAlias = Callable[[Table, str], Cells]  # gives the label in each row of a column

_LARGEST_SLOT = 1e9
_MOST_SLOTS = 100  # on a page
# If a larger share of rows has no arm, a blank probably stands for one, such as the control.
_MOST_BLANK_ARMS = 0.2
_BY_ROW = ("played", "rewards", "counts", "propensities", "units", "slots", "times", "is_holdout")


class Pages(NamedTuple):
    codes: Indices  # each row's page
    firsts: Indices  # the row in each page's top filled slot, which gives its context
    is_filled: NDArray[np.bool_]  # a row for each page, and a column for each slot


@dataclass(frozen=True, eq=False)
class Outcomes(Split):
    table: Table  # without the rows that were skipped
    names: dict[str, str]  # the table's column for each role that has one; the arm's first
    arms: list[Label]  # those that `played` numbers
    unrewarded: int  # the rows that were skipped for want of a reward
    slots: Indices | None  # from 0
    pages: Pages | None
    items: Items | None = None
    # Whether the units are users whose tastes a policy learns. Their id is then a feature too.
    learns_units: bool = False
    times: Floats | None = None  # read only by the tools that need them
    # Only a service knows what each decision chose among, and whether it was in the holdout.
    offers: Sequence[Offer] = ()
    is_holdout: NDArray[np.bool_] | None = None
    removed: Sequence[Label] = ()  # the logged arms that its policy no longer has
    late_shares: Floats | None = None  # of each arm's rewards, which came after a service's wait
    remarks: Sequence[str] = ()  # what was done to the rows, which a reader has to know
    ignored: Sequence[Label] = ()  # the columns that the user has ruled out

    @property
    def taken(self) -> list[str]:
        """The columns that cannot be features."""
        free = self.names["unit"] if self.learns_units else None
        return [name for name in self.names.values() if name != free]

    @property
    def free(self) -> list[str]:
        """The columns that have no role, and that neither the user nor a service has ruled out."""
        skipped = set(map(fold_name, [*self.ignored, *self.table.bookkeeping]))
        columns = (name for name in self.table.columns if name not in self.taken)
        return [name for name in columns if fold_name(name) not in skipped]

    @property
    def fold_units(self) -> Indices | None:
        """The units whose rows must share a fold. A taste is learned from the user's other rows."""
        return None if self.learns_units else self.units

    @cached_property
    def order(self) -> Indices:
        """The rows in order of time, and otherwise as the log has them."""
        rows = np.arange(len(self.played))
        return rows if self.times is None else np.argsort(self.times, kind="stable")

    @cached_property
    def has_two_sides(self) -> bool:
        """Whether there are two arms, and each had all the chance that the other left."""
        if len(self.arms) != 2 or self.offers or self.propensities is None:
            return False
        rest = 1 - self.propensities
        contrast = np.where(self.played == 1, rest, -rest)
        # This fails if a third arm was left out of the log.
        return not is_lopsided(contrast, self.propensities * rest, self.decisions, self.units)

    def take(self, kept: Mask) -> Self:
        """Return some rows of a log that has no pages. The arms keep their numbers."""
        arrays = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: array[kept] for name, array in arrays.items() if array is not None}
        if self.units is not None:
            taken["units"] = pd.factorize(taken["units"])[0]
        offers = list(compress(self.offers, kept))
        return replace(self, table=self.table.take(kept), offers=offers, **taken)

    def model(self, given: Model | str | None) -> Model:
        """Return the rewards' model, given as an object, a family's name or None."""
        column = self.names["reward"]
        are_sums = "out_of" in self.names
        model: Model = reward_columns.model_for(
            self.table, column, self.rewards, given, self.counts, are_sums
        )
        return model


class NothingFinal(ValueError):
    """The log has no decision to judge yet."""


def outcomes_of(table: Table, roles: Roles, read_arms: ArmReader | None) -> Outcomes:
    """Read a table's usable rows. Without `read_arms`, they are all of one arm."""
    names = roles.columns_in(table)
    split = roles.stated_split(table)
    count_column = names.get("weight") or names.get("out_of")

    # Skip the rows that cannot be used.
    table = _in_period(table, names, roles)
    if read_arms:
        table = _with_arms(table, names["arm"])
    if count_column is not None:
        table = _with_decisions(table, names, count_column)
    first_slot = _first_slot(table, names["slot"]) if "slot" in names else 0
    rows_before = table.rows
    if roles.successes is None:
        table, rewards = reward_columns.rows_with_reward(
            table, names["reward"], roles.default_reward
        )
    else:
        rewards = reward_columns.successes(table, names["reward"], roles.successes)
    unrewarded = rows_before - table.rows

    # Read each role's column.
    counts = None if count_column is None else reward_columns.read_counts(table, count_column)
    if counts is not None and "out_of" in names:
        rewards = rewards / counts
    labels = read_arms(table, names["arm"]) if read_arms else np.full(table.rows, "", object)
    arms = distinct(labels)
    played = pd.Index(arms, dtype=object).get_indexer(labels)
    if counts is not None:
        refuse_running_totals(table, names, played, rewards, counts)
    propensities = None
    if "propensity" in names:
        propensities = reward_columns.read_propensities(table, names["propensity"])
    elif split == OBSERVED:
        sizes = np.bincount(played, counts)
        propensities = sizes[played] / sizes.sum()
    elif split is not None:
        if roles.items is None and "slot" not in names:  # Each row may offer only some items.
            check_even_split(float(split), arms)
        propensities = np.full(table.rows, split, float)
    slots = table.numbers(names["slot"]).astype(np.intp) - first_slot if "slot" in names else None
    pages = _pages(table, names, slots) if slots is not None and "slate" in names else None
    found = Outcomes(
        played, rewards, counts, propensities, None, table, names, arms, unrewarded, slots, pages
    )
    _, ignored, _, _ = roles.choice.listed(table)
    return replace(found, ignored=ignored)


def check_even_split(propensity: float, arms: Sequence[Label]) -> None:
    """Refuse a propensity that is too large for every arm to have. 1 says that none was random."""
    if propensity < 1 and propensity * len(arms) > MOST_CHANCE:
        raise ValueError(
            f"{len(arms):,} arms ({listing(arms, 10)}) cannot each have a propensity of "
            f"{propensity:.3g}: give 1/{len(arms)} for an even split, or else 'observed'"
        )


def _first_slot(table: Table, column: str) -> int:
    """Return the number of the top slot, since many logs count from 1."""
    slots = table.numbers(column)
    is_bad = (slots < 0) | (slots > _LARGEST_SLOT) | (slots % 1 != 0)
    table.refuse(column, is_bad, "a slot must be a whole number from 0")
    if slots.min() > 0:
        logger.warning(f"column {column!r} starts at {slots.min():g}: taking that as the top slot")
    return int(slots.min())


def _in_period(table: Table, names: dict[str, str], roles: Roles) -> Table:
    if roles.since is None and roles.until is None:
        return table
    since = -np.inf if roles.since is None else times.bound("since", roles.since)
    until = np.inf if roles.until is None else times.bound("until", roles.until)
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


def _pages(table: Table, names: dict[str, str], slots: Indices) -> Pages:
    """Group a log's rows into pages, refusing a log that is not one of slates."""
    if names.keys() & {"weight", "out_of"}:
        raise ValueError("a log of slates needs a row for each arm that was shown, and no totals")
    cells = table.categories(names["slate"])
    table.refuse(names["slate"], np.asarray(cells == ""), "every row needs a slate")
    table.refuse(names["slot"], slots >= _MOST_SLOTS, f"a slate has up to {_MOST_SLOTS} slots")
    codes = pd.factorize(cells.codes)[0]
    is_repeat = pd.Index(codes * _MOST_SLOTS + slots).duplicated()
    table.refuse(names["slot"], is_repeat, "an earlier row has that slot of the same slate")
    if codes.max() == 0:
        raise ValueError(f"{table.name} has one slate, which is too few for an interval")
    is_filled = np.zeros((codes.max() + 1, slots.max() + 1), bool)
    is_filled[codes, slots] = True
    order = np.lexsort((slots, codes))
    _, page_starts = np.unique(codes[order], return_index=True)
    return Pages(codes, order[page_starts], is_filled)
