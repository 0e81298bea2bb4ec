"""Where on a slate an arm was shown. Lower slots are seen less, which is not the arm's doing.

A slot is a few more dense features, which are all 0 in the top slot. The arms share their
coefficients, so an arm that has only been low is uncertain at the top, and gets its turn there.
"""

from typing import Any

import numpy as np

from ulmc.features.rows import Rows, SparseRows, dense_part
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput

_STEPS = 5  # slots below the top that have a step of their own; further ones fall as a power
NAMES = (*(f"slot ≥ {slot}" for slot in range(1, _STEPS + 1)), f"log(slot / {_STEPS})")


def checked_slots(slots: Any, count: int) -> Floats:
    found = checks.finite("slots", slots, ndim=1)
    if len(found) != count:
        raise ValueError(f"there are {len(found)} slots for {count} rows")
    if (bad := (found < 0) | (found % 1 != 0)).any():
        row = int(bad.argmax())
        raise BadInput(f"a slot must be a whole number from 0, not {found[row]:g}", row)
    return found


def with_slots(rows: Rows, slots: Floats | int = 0) -> Rows:
    """Return one row or several, with their slots' features after the dense ones."""
    slot = np.asarray(slots, float)[..., None]
    own = np.concatenate([slot > np.arange(_STEPS), np.log(np.maximum(slot / _STEPS, 1))], axis=-1)
    dense = dense_part(rows)
    wide = np.empty((*dense.shape[:-1], dense.shape[-1] + len(NAMES)))
    wide[..., : dense.shape[-1]] = dense
    wide[..., dense.shape[-1] :] = own
    if isinstance(rows, SparseRows):
        return SparseRows(wide, rows.ids, rows.values, rows.starts, rows.context)
    return wide


class TopSlot:
    """A core that has those features, as it answers for the top slot."""

    def __init__(self, core: Any) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Any:
        answer = getattr(self._core, name)
        return lambda features, *rest: answer(with_slots(features), *rest)
