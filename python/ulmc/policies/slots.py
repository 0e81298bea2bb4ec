"""Position effects on a slate. Lower slots are seen less, whichever arm is in them.

A slot is encoded as a few more dense features, which are all 0 in the top slot. The arms share
these features' coefficients. An arm that has only been shown low is uncertain at the top, and so
gets its turn there.
"""

from typing import Any

import numpy as np

from ulmc.features.rows import Rows, SparseRows, dense_part
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput

# This many slots below the top have an indicator each. Lower ones follow a power law.
_STEPS = 5
NAMES = (*(f"slot ≥ {slot}" for slot in range(1, _STEPS + 1)), f"log(slot / {_STEPS})")


def checked_slots(slots: Any, count: int) -> Floats:
    found = checks.finite("slots", slots, ndim=1)
    if len(found) != count:
        raise ValueError(f"there are {len(found)} slots for {count} rows")
    is_bad = (found < 0) | (found % 1 != 0)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise BadInput(f"a slot must be a whole number from 0, not {found[row]:g}", row)
    return found


def with_slots(rows: Rows, slots: Floats | int = 0) -> Rows:
    """Return one row or several, with their slots' features after the dense ones."""
    slot = np.asarray(slots, float)[..., None]
    indicators = slot > np.arange(_STEPS)
    log_depth = np.log(np.maximum(slot / _STEPS, 1))
    slot_features = np.concatenate([indicators, log_depth], axis=-1)
    dense = dense_part(rows)
    wide = np.empty((*dense.shape[:-1], dense.shape[-1] + len(NAMES)))
    wide[..., : dense.shape[-1]] = dense
    wide[..., dense.shape[-1] :] = slot_features
    if isinstance(rows, SparseRows):
        return SparseRows(wide, rows.ids, rows.values, rows.starts, rows.context)
    return wide


class TopSlot:
    """Wraps a core that has slot features, so that it answers every question for the top slot."""

    def __init__(self, core: Any) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Any:
        answer = getattr(self._core, name)
        return lambda features, *rest: answer(with_slots(features), *rest)
