"""Checking the limits and the usage that a caller gives."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from ulmc.features import frames
from ulmc.features.spelling import is_missing, listing
from ulmc.support import checks
from ulmc.support.errors import BadInput
from ulmc.support.types import Frame

Usage = Mapping[str, SupportsFloat | None] | None
Usages = Iterable[Usage] | Mapping[str, ArrayLike] | Frame | None


def checked_limits(limits: Any) -> dict[str, float]:
    if limits is not None and not isinstance(limits, Mapping):
        raise TypeError(f"limits must be a mapping from names to numbers, not {limits!r:.60}")
    if not all(isinstance(name, str) for name in limits or ()):
        raise TypeError("a limit's name must be a str")
    checked = {}
    for name, limit in (limits or {}).items():
        plain_name = str.__str__(name)  # A subclass of str, such as an enum, becomes a plain str.
        description = f"the limit {name!r}"
        checked[plain_name] = checks.number(description, checks.amount(description, limit), low=0)
    return checked


def checked_usage(usage: Usage, names: Sequence[str]) -> dict[str, float]:
    """Return the usage that is known. None and NaN stand for an unknown one."""
    if usage is None:
        return {}
    if not hasattr(usage, "items"):
        raise TypeError(f"usage must be a mapping from limits' names to numbers, not {usage!r:.60}")
    found = {}
    for name, amount in usage.items():
        if name not in names:
            raise ValueError(f"usage: there is no limit {name!r}; the limits are {listing(names)}")
        if isinstance(amount, str) or not is_missing(amount):
            found[name] = checks.amount_or_flag(f"the usage of {name!r}", amount)
    return found


def checked_usages(usages: Any, names: Sequence[str], count: int) -> list[dict[str, float]]:
    """Return each row's usage, given a sequence of them, a data frame or a dict of columns."""
    if usages is None:
        return []
    columns = frames.columns_of(usages) if frames.is_frame(usages) else usages
    if isinstance(columns, Mapping):
        if any(np.shape(column) != (count,) for column in columns.values()):
            raise ValueError(f"each column of usages must have {count} numbers")
        cells = zip(*columns.values(), strict=True) if columns else [()] * count
        usages = [dict(zip(columns, row, strict=True)) for row in cells]
    found = []
    for row, usage in enumerate(usages):
        try:
            found.append(checked_usage(usage, names))
        except (ValueError, TypeError) as error:
            raise BadInput(str(error), row) from None
    if len(found) != count:
        raise ValueError(f"there are {len(found)} usages for {count} rows")
    return found
