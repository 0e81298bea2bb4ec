"""Finding the columns of propensities and of times, where no option names them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ulmc.features.spelling import fold_name
from ulmc.logs.roles import Roles
from ulmc.support.checks import Label
from ulmc.tables.exclusions import PROPENSITY_NAME, holds_dates
from ulmc.tables.notices import logger
from ulmc.tables.table import Table
from ulmc.tables.times import read_times

# Weights are cut off here, so that a few huge ones do not hide that the rest are too large.
_LARGEST_WEIGHT = 20
_WEIGHT_SIGMAS = 5


def with_found(roles: Roles, table: Table, features: Sequence[Label] = ()) -> Roles:
    """Return the roles with those that the table shows. A policy's `features` can have none."""
    names = roles.columns_in(table)
    chosen = [name for listed in roles.choice.listed(table) for name in listed]
    taken = set(map(fold_name, [*names.values(), *chosen, *features]))
    free = [name for name in table.columns if fold_name(name) not in taken]
    if roles.propensity is None:
        roles = replace(roles, propensity=_propensity_column(table, free, names))
    if roles.finds_time and roles.time is None:
        roles = replace(roles, time=_time_column(table, free, names))
    return roles


def _propensity_column(table: Table, free: list[str], names: dict[str, str]) -> str | None:
    """Return the column with a propensity's name. A "probability" may be of something else."""
    named = sorted(filter(PROPENSITY_NAME.fullmatch, free), key=lambda x: "score" in x.lower())
    for name in named:
        if _may_be_propensities(table, name, names):
            logger.warning(f"taking column {name!r} as the propensity (--ignore leaves it out)")
            return name
        if name.lower() != "probability":
            raise ValueError(
                f"{table.name}: column {name!r} does not seem to hold the probability that each "
                "row's arm had: name the right column with --propensity, or --ignore this one"
            )
    return None


def _may_be_propensities(table: Table, name: str, names: dict[str, str]) -> bool:
    """Return whether most cells are probabilities, with weights that random choices could give."""
    values, _ = table.parse(name)
    is_valid = (values > 0) & (values <= 1)
    if is_valid.mean() <= 0.5:
        return False
    if "arm" not in names:
        return True
    count_column = names.get("weight") or names.get("out_of")
    counts = np.nan_to_num(table.parse(count_column)[0]) if count_column else np.ones(table.rows)
    arms = table.categories(names["arm"]).codes[is_valid]
    weights = 1 / np.maximum(values[is_valid], 1 / _LARGEST_WEIGHT)
    sums = np.bincount(arms, counts[is_valid] * weights)
    errors = np.sqrt(np.bincount(arms, np.abs(counts[is_valid]) * weights**2))
    # Each arm's mean weight is at most 1. Where a second arm had a fair chance, they add up to 2.
    least = counts[is_valid] @ (1 + (values[is_valid] < 0.9))
    # A tenth is allowed for rounded propensities, and for users who come back to the same arm.
    is_too_light = sums.sum() < 0.9 * least - _WEIGHT_SIGMAS * np.sqrt(errors @ errors)
    is_too_heavy = (sums > 1.1 * counts.sum() + _WEIGHT_SIGMAS * errors).any()
    return not (is_too_heavy or (is_too_light and len(set(arms.tolist())) > 1))


def _time_column(table: Table, free: list[str], names: dict[str, str]) -> str | None:
    """Return the first column of dates that vary. If such columns cannot be read, refuse them."""
    if "arm" in names:  # The rows without an arm will be skipped.
        has_arm = np.asarray(table.categories(names["arm"]) != "")
        table = table if has_arm.all() or not has_arm.any() else table.take(has_arm)
    faults = []
    for name in free:
        if holds_dates(table, name) and len(table.columns[name].unique()) > 1:
            try:
                read_times(table, name)
            except ValueError as error:
                faults.append(error)
                continue
            logger.warning(f"taking column {name!r} as the time (--time names another)")
            return name
    if faults:
        raise ValueError(f"{faults[0]}. If that is not when the rows happened, --ignore the column")
    return None
