"""The types of the public functions' arguments.

Frames and sparse arrays are protocols, so that their libraries need not be imported.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, SupportsFloat, TypeAlias

from numpy.typing import ArrayLike


class Frame(Protocol):
    """A pandas, polars or Arrow table."""

    @property
    def columns(self) -> object: ...


class SparseArray(Protocol):
    """A SciPy sparse array or matrix."""

    def tocsr(self) -> object: ...


# One row of features: raw values by name, or numbers. A frame's row is an array too.
Row: TypeAlias = Mapping[Any, object] | ArrayLike | SparseArray
# Several rows.
Batch: TypeAlias = Iterable[Row | None] | Frame | ArrayLike | SparseArray
# A number for each of some arms. A mapping's keys cannot be typed as "any label".
Amounts: TypeAlias = Mapping[Any, SupportsFloat] | None
# A file's or a folder's path, a service's URL, or a frame.
Source: TypeAlias = str | os.PathLike[str] | Frame
