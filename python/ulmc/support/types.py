"""The types of what the public calls take. Frames and sparse arrays are known by their methods, so
that no library has to be imported for them.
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
