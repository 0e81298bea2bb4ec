"""A row as plain JSON values, which become the same features as the row itself."""

import numbers
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from ulmc.features.inputs import only_row
from ulmc.features.spelling import is_missing, level_key

_AS_IT_IS = {str, int, float, bool, type(None)}


def to_plain(row: Any) -> Any:
    """Return None, a list of numbers, or a dict that holds named values or a sparse row."""
    if hasattr(row, "tocsr"):
        row = row.reshape(1, -1).tocsr()
        return {"sparse": [row.data.tolist(), row.indices.tolist(), row.shape[1]]}
    if not isinstance(row, Mapping) and (hasattr(row, "columns") or hasattr(row, "keys")):
        row = only_row(row, "the rows") if hasattr(row, "columns") else dict(row.items())
        if list(row) == list(range(len(row))):  # labels that only count are no names
            row = list(row.values())
    if isinstance(row, Mapping):
        return {"named": [[_plain(name), _plain(value)] for name, value in row.items()]}
    return _plain(row)


def from_plain(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    if "named" in plain:
        return dict(plain["named"])
    from scipy.sparse import csr_array

    values, indices, width = plain["sparse"]
    return csr_array((values, indices, [0, len(values)]), (1, width))


def _plain(value: Any) -> Any:
    if type(value) in _AS_IT_IS:
        return value
    if is_missing(value):
        return None
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return {
            name if isinstance(name, str) else level_key(name): _plain(each)
            for name, each in value.items()
        }
    if hasattr(value, "toarray"):
        value = value.toarray().ravel()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value.tolist()
    if isinstance(value, set | frozenset | list | tuple | range | np.ndarray):
        return list(
            map(_plain, sorted(value, key=str) if isinstance(value, set | frozenset) else value)
        )
    if isinstance(value, numbers.Real | Decimal):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return (
        _plain(np.asarray(value))
        if hasattr(value, "__array__") and np.ndim(value)
        else level_key(value)
    )
