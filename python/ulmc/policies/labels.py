"""From arms' labels to their positions, for every kind of policy."""

from collections.abc import Iterable, Sequence
from typing import Any

from ulmc.features.spelling import listing
from ulmc.support import checks
from ulmc.support.checks import Label
from ulmc.support.errors import BadInput


def position_of(
    positions: dict[Label, int], arm: Any, row: int | None = None, place: str = ""
) -> int:
    """Return an arm's position. An error names the batch's `row`, and starts with `place`."""
    try:
        return positions[arm]
    except (KeyError, TypeError):
        raise BadInput(
            f"{place}unknown arm {arm!r}; the arms are {listing(positions, 10)}", row
        ) from None


def eligible_positions(positions: dict[Label, int], eligible: Any) -> list[int]:
    if isinstance(eligible, str) or not isinstance(eligible, Iterable):
        raise TypeError(f"eligible must be a collection of arms, not {eligible!r}")
    found = sorted({position_of(positions, checks.label(arm)) for arm in eligible})
    if not found:
        raise ValueError("eligible is empty: there is no arm to choose")
    return found


def label_index(labels: Sequence[Label]) -> Any:
    """Return a pandas index that does not turn the arm 20 into 20.0 beside 4.99."""
    import pandas as pd

    has_mixed_types = len({*map(type, labels)}) > 1
    return pd.Index(labels, dtype=object if has_mixed_types else None, name="arm")
