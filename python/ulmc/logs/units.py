"""The units of a log, such as users, whose rows are not independent of each other."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ulmc.logs.checks import chi_square_tail
from ulmc.logs.outcomes import Outcomes
from ulmc.support.checks import Floats
from ulmc.tables.exclusions import looks_like_id, looks_like_time, user_columns
from ulmc.tables.notices import counted, logger
from ulmc.tables.table import Table

_MOST_LEVELS = 20  # A column with no more values than this holds categories, and not ids.
_FEWEST_REPEATS = 20  # rows that repeat an id, to show that an id keeps its arm
_SAMPLE_ROWS = 100_000
_SIZE_P_VALUE = 0.01  # Below this, the number of a unit's rows depends on its arm.
_MOST_STRAYING = 0.5  # Known units keep their arms if they change them half as often as chance.
_MOSTLY = 0.8  # of the rows after a unit's first reward
_COHORTS = 30  # Earlier units have had time for more rows, so sizes are compared within cohorts.


def with_units(outcomes: Outcomes, kept: Collection[str] = ()) -> Outcomes:
    """Return the outcomes with the units that were named, or else those that a repeating id shows.

    The `kept` columns were asked for as features, so they are not taken for ids, unless they name
    the users of a log with items.
    """
    roles = [name for role, name in outcomes.names.items() if role != "unit"]
    users = user_columns(outcomes.table, roles) if outcomes.items else []
    name = outcomes.names.get("unit") or _repeating_id(outcomes, set(kept) - set(users), users)
    if name is None:
        return outcomes
    names = outcomes.names | {"unit": name}
    units = _codes(outcomes.table, name)
    # If users keep their arms, their other rows show only their luck with those.
    learns_units = name in users and not _keeps_arm(units, outcomes.played)
    return replace(outcomes, names=names, units=units, learns_units=learns_units)


def as_units(outcomes: Outcomes) -> Outcomes:
    """Return a row for each unit, if units keep their arms and have more rows in some arms.

    A mean over rows would then mislead: an arm that logs more events has fewer sales a row. A unit
    has its first row's cells, and the sum of its rewards.
    """
    units, played = outcomes.units, outcomes.played
    is_plain = outcomes.counts is None and outcomes.slots is None and not outcomes.offers
    if units is None or not is_plain or not _keeps_arm(units, played, _MOST_STRAYING):
        return outcomes
    # A unit that met two arms counts in each.
    _, firsts, codes = np.unique(
        (units * len(outcomes.arms) + played)[outcomes.order],
        return_index=True,
        return_inverse=True,
    )
    firsts = outcomes.order[firsts]
    leaders = np.empty(len(played), np.intp)  # the first row of each row's unit
    leaders[outcomes.order] = firsts[codes]
    propensities = outcomes.propensities
    if propensities is not None and (propensities != propensities[leaders]).any():
        return outcomes  # The arm was drawn anew for each row.
    is_first = leaders == np.arange(len(played))
    joined = outcomes.take(is_first)
    if not _differ_by_arm(np.bincount(leaders, minlength=len(played))[is_first], joined):
        return outcomes
    rewards = _once_each(outcomes.rewards[outcomes.order], codes)
    sums = np.bincount(leaders[outcomes.order], rewards, len(played)).astype(float)
    joined = replace(joined, rewards=sums[is_first])
    remark = (
        f"some arms have more rows a unit than others, so the {counted(len(firsts), 'unit')} are "
        "compared in place of the rows: each counts as one decision"
    )
    return replace(joined, remarks=[*joined.remarks, remark])


def _once_each(rewards: Floats, units: NDArray[np.intp]) -> Floats:
    """Keep only each unit's first reward, if its later rows repeat that, as a status does."""
    first = pd.Series(rewards).where(rewards != 0).groupby(units).transform("first").to_numpy()
    is_later = pd.Series(rewards != 0).groupby(units).cumsum().to_numpy() > (rewards != 0)
    is_status = is_later.any() and (rewards == first)[is_later].mean() >= _MOSTLY
    return np.where(is_later, 0, rewards) if is_status else rewards


def in_several_arms(units: NDArray[np.intp], played: NDArray[np.intp]) -> int:
    """Return the number of units that were given more than one arm."""
    return int((pd.Series(played).groupby(units).nunique() > 1).sum())


def _differ_by_arm(sizes: NDArray[np.intp], units: Outcomes) -> bool:
    """Test whether the units' numbers of rows depend on their arms, by an analysis of variance."""
    cohorts = np.zeros(len(sizes), np.intp)
    if units.times is not None and not units.is_fixed:
        edges = np.quantile(units.times, np.linspace(0, 1, _COHORTS), method="lower")
        cohorts = np.searchsorted(edges, units.times)
    errors = sizes - pd.Series(sizes).groupby(cohorts).transform("mean").to_numpy()
    if not errors.any():
        return False
    between = np.bincount(units.played, errors) ** 2 / np.maximum(np.bincount(units.played), 1)
    return chi_square_tail(between.sum() / errors.var(), len(units.arms) - 1) < _SIZE_P_VALUE


def _repeating_id(outcomes: Outcomes, kept: Collection[str], users: Collection[str]) -> str | None:
    table = outcomes.table
    if outcomes.counts is not None:
        return None
    head = table.take(np.arange(table.rows) < _SAMPLE_ROWS) if table.rows > _SAMPLE_ROWS else table
    found = []
    for name in table.columns:
        if name in outcomes.taken or name in kept or not _may_be_ids(head, name):
            continue
        codes = _codes(head, name)
        count = codes.max() + 1
        if not _MOST_LEVELS < count < head.rows:
            continue
        # Under a fixed split, only the unit of the experiment keeps its rows on one arm.
        keeps_arm = outcomes.is_fixed and _keeps_arm(codes, outcomes.played[: head.rows])
        if keeps_arm or name in users or looks_like_id(head, name):
            found.append((not keeps_arm, name not in users, count, name))
    if not found:
        return None
    # The best column keeps its arm and, after that, names users, or has the fewest values.
    *_, name = min(found)
    logger.warning(
        f"column {name!r} repeats, so the rows of each of its values count as one unit, such as a "
        "user (--unit names another column)"
    )
    return name


def _may_be_ids(table: Table, name: str) -> bool:
    kind = table.columns[name].type
    if pa.types.is_floating(kind):  # Whole numbers come as floats if some are missing.
        numbers, _ = table.parse(name)
        return not (np.nan_to_num(numbers, posinf=0, neginf=0) % 1).any()
    is_other = pa.types.is_temporal(kind) or table.holds_lists(name) or name in table.bookkeeping
    return not is_other and not looks_like_time(table, name)


def _codes(table: Table, name: str) -> NDArray[np.intp]:
    """Return a code for each row's unit. Each row with an empty cell is a separate unit."""
    cells = table.categories(name)
    return np.asarray(
        pd.factorize(np.where(cells == "", -1 - np.arange(table.rows), cells.codes))[0]
    )


def _keeps_arm(codes: NDArray[np.intp], arms: NDArray[np.intp], ratio: float = 0.1) -> bool:
    """Return whether rows of one value differ in arm under `ratio` times as often as any two."""
    order = np.argsort(codes, kind="stable")
    is_repeat = np.diff(codes[order]) == 0
    chance = float(np.sum((np.bincount(arms) / len(arms)) ** 2))
    is_same = np.diff(arms[order])[is_repeat] == 0
    return bool(
        is_repeat.sum() >= _FEWEST_REPEATS
        and chance < 1
        and 1 - is_same.mean() < (1 - chance) * ratio
    )
