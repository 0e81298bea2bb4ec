"""Reading whatever a caller passes as a row or a batch. The first one fixes the features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ulmc.features.columns import NumberColumn, TextColumn, VectorColumn
from ulmc.features.encoding import Encoding
from ulmc.features.planning import Room
from ulmc.features.readers import dense_of
from ulmc.features.rows import Rows
from ulmc.features.spelling import level_key, refuse_repeats
from ulmc.models.base import MOST_FEATURES
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput


@dataclass(frozen=True)
class Batch:
    """Rows by column, as a table's reader has them: arrays of numbers, or lists of raw values."""

    columns: Mapping[Any, Any]
    rows: int

    def __len__(self) -> int:
        return self.rows


class Features(NamedTuple):
    """A row's dense width, which is None until it is fixed, and its encoding, if it needs one."""

    width: int | None = None
    encoding: Encoding | None = None

    @classmethod
    def of(cls, encoding: Encoding) -> "Features":
        return cls(encoding.width, encoding)

    def names(self) -> tuple[str, ...]:
        if self.encoding is not None:
            return self.encoding.feature_names
        return tuple(f"x{index}" for index in range(self.width or 0))

    @property
    def array_length(self) -> int | None:
        """How many numbers make a row that has no names, or None if rows have names."""
        if self.encoding is None:
            return self.width or 0
        return self.encoding.readers[0].column.length if self.encoding.is_unnamed else None

    @property
    def given_positions(self) -> Sequence[int]:
        return self.encoding.given_positions if self.encoding else range(self.width or 0)

    @property
    def is_sorted(self) -> bool:
        """Whether the core has the features in another order than the user."""
        return bool(self.encoding and self.encoding.order)

    def read_row(
        self, given: Any, name: str, room: Callable[[], Room], learn: bool
    ) -> tuple["Features", Rows]:
        """Read a mapping, a data frame's row, an array or a sparse row."""
        if type(given) is dict and self.encoding is not None and not self.encoding.is_unnamed:
            return self, self.encoding.row(given, learn)
        if hasattr(given, "columns"):
            features, rows = self.read_rows(given, name, room, learn)
            if len(rows) != 1:
                raise ValueError(f"{name} must be one row, not {len(rows)}")
            return features, rows[0]
        _refuse_bare_text(given, name)
        is_sparse = hasattr(given, "tocsr")
        if not is_sparse and hasattr(given, "keys") and self._are_names(given):
            encoding = self._named(lambda: {key: [given[key]] for key in given.keys()}, room)  # noqa: SIM118
            return Features.of(encoding), encoding.row(given, learn)
        row: Any = given if is_sparse else checks.floats(name, given)
        if row.ndim != 1 and not (is_sparse and row.shape[0] == 1):
            raise ValueError(f"{name} must be one row of features, not of shape {row.shape}")
        if self._are_in_order(row.shape[-1]):
            features, rows = self._read_unnamed(row.reshape(1, -1), name, room)
            return features, rows[0]
        features = self._unnamed(row.shape[-1], is_sparse, room)
        if features.encoding is not None and features.encoding.is_unnamed:
            return features, features.encoding.row({None: row.tocsr() if is_sparse else row})
        return features, features._arranged(name, checks.floats(name, dense_of(row)).ravel())

    def read_rows(
        self, given: Any, name: str, room: Callable[[], Room], learn: bool
    ) -> tuple["Features", Rows]:
        """Read a data frame, an array, a sparse matrix, or a sequence of rows."""
        first = given[0] if isinstance(given, list | tuple) and given else None
        _refuse_bare_text(first, f"each of {name}")
        if hasattr(first, "tocsr"):
            from scipy.sparse import vstack

            given, first = vstack([row.reshape(1, -1) for row in given], format="csr"), None
        if hasattr(first, "columns"):
            given = [only_row(row, name) for row in given]
        if isinstance(given, Batch):
            columns = given.columns
        elif hasattr(given, "columns") and self._are_names(given):
            columns = _FrameColumns(given)
        elif hasattr(first, "columns") or (hasattr(first, "keys") and self._are_names(first)):
            columns = self._columns_of(given)
        else:
            return self._read_unnamed(given, name, room)
        encoding = self._named(lambda: columns, room)
        return Features.of(encoding), encoding.rows(columns, len(given), learn)

    def _read_unnamed(
        self, given: Any, name: str, room: Callable[[], Room]
    ) -> tuple["Features", Rows]:
        is_sparse = hasattr(given, "tocsr")
        rows = given if is_sparse else checks.floats(name, given)
        if rows.shape == (0,):
            return self, np.empty((0, self.width or 0))
        if rows.ndim != 2:
            raise ValueError(f"{name} must have shape (rows, features), not {rows.shape}")
        if self.encoding and self._are_in_order(rows.shape[1]):
            columns = checks.finite(name, dense_of(rows), ndim=2).T
            names = [self.encoding.names[at] for at in self.encoding.order] or self.encoding.names
            return self, self.encoding.rows(dict(zip(names, columns, strict=True)), rows.shape[0])
        features = self._unnamed(rows.shape[1], is_sparse, room)
        if features.encoding is not None and features.encoding.is_unnamed:
            return features, features.encoding.rows({None: rows}, rows.shape[0])
        return features, features._arranged(name, checks.floats(name, dense_of(rows)))

    def _arranged(self, name: str, rows: Floats) -> Floats:
        """An array has its features in the order of the table's columns."""
        if not self.is_sorted:
            return rows
        arranged = np.empty(rows.shape)
        arranged[..., self.given_positions] = checks.finite(name, rows, ndim=rows.ndim)
        return arranged

    def _are_in_order(self, length: int) -> bool:
        """Return whether an array this long stands for named numbers that are not all dense."""
        encoding = self.encoding
        if encoding is None or not length == len(encoding.names) != self.width:
            return False
        return (
            all(isinstance(column, NumberColumn) for column in encoding.columns)
            and not self.takes_arrays
        )

    def _are_names(self, given: Any) -> bool:
        """Return whether a frame's labels name features, and do not just count them from 0."""
        if isinstance(given, Mapping) or (self.encoding and not self.encoding.is_unnamed):
            return True
        labels = given.columns if hasattr(given, "columns") else given.keys()
        return list(labels) != list(range(len(labels)))

    def _named(self, first: Any, room: Callable[[], Room]) -> Encoding:
        if self.encoding is not None and not self.encoding.is_unnamed:
            return self.encoding
        columns = first()
        if self.width is not None and (len(columns) or self.width or self.encoding):
            raise ValueError(
                "this policy's first features had no names, so it cannot match any by name: "
                "pass a list or an array"
            )
        return Encoding.of_first(columns, room())

    def _unnamed(self, length: int, is_sparse: bool, room: Callable[[], Room]) -> "Features":
        if self.width is None:
            column = VectorColumn(None, length, mostly_zero=is_sparse)
            encoding = Encoding.planned([column], room(), strict=True) if length else None
            is_wide = encoding is not None and encoding.columns[0] != column
            return Features.of(encoding) if encoding and is_wide else Features(length)
        encoding, wanted = self.encoding, self.width
        if encoding is not None and encoding.is_unnamed:
            wanted = encoding.readers[0].column.length
        elif not self.takes_arrays:
            given = "an array" if length else "no context"
            raise ValueError(f"this policy takes raw features by name, but {given} was given")
        if length != wanted:
            given = f"{length} were given" if length else "no context was given"
            raise ValueError(f"this policy takes {wanted} features, but {given}")
        return self

    @property
    def sparse_slots(self) -> int:
        """The inputs that a model of fixed width needs for the sparse entries. Names share some."""
        columns = self.encoding.columns if self.encoding else ()
        numbers = sum(getattr(c, "length", 1) for c in columns if getattr(c, "sparse", False))
        has_names = any(not isinstance(c, NumberColumn | VectorColumn) for c in columns)
        return min(numbers, MOST_FEATURES) + 64 * has_names

    @property
    def takes_arrays(self) -> bool:
        """Whether an array of the dense width says all that a row can."""
        return self.encoding is None or (
            not self.encoding.spare
            and all(
                isinstance(column, NumberColumn | TextColumn | VectorColumn)
                and column.feature_names
                and not getattr(column, "sparse", False)
                for column in self.encoding.columns
            )
        )

    def _columns_of(self, records: Any) -> dict[Any, list[Any]]:
        keys = list(records[0].keys())
        refuse_repeats(keys)
        try:
            if set(map(len, records)) == {len(keys)}:
                return {key: list(map(itemgetter(key), records)) for key in keys}
        except (KeyError, TypeError, IndexError):
            pass
        # The rows differ in their keys, which only a fitted encoding may allow.
        encoding = self.encoding or Encoding(map(NumberColumn, keys), strict=True)
        found = []
        for index, record in enumerate(records):
            if not hasattr(record, "keys"):
                raise TypeError(f"row {index}: expected features by name, not {record!r:.60}")
            try:
                found.append(encoding.values_in(record))
            except ValueError as error:
                raise BadInput(str(error), index) from None
        return dict(zip(encoding.names, map(list, zip(*found, strict=True)), strict=True))


class _FrameColumns(Mapping[Any, Any]):
    """A pandas or polars frame's columns: each an array of numbers, or a list of anything else."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._names = frame, list(frame.columns)
        refuse_repeats(self._names)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: Any) -> Any:
        series = self._frame[name]
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            return series.to_numpy()
        if not hasattr(series.dtype, "categories"):
            return series.to_list()
        # Codes of this type are levels even if they are numbers.
        levels = [x if isinstance(x, str) else level_key(x) for x in series.cat.categories]
        return np.array([*levels, None], dtype=object)[series.cat.codes].tolist()


def _refuse_bare_text(row: Any, name: str) -> None:
    if isinstance(row, str):
        raise ValueError(f"{name} needs a name for its text, as in {{'id': {row!r:.30}}}")


def only_row(frame: Any, name: str) -> dict[Any, Any]:
    if len(frame) != 1:
        raise ValueError(f"each of {name} must be one row, not {len(frame)}")
    return {key: values[0] for key, values in _FrameColumns(frame).items()}
