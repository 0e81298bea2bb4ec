"""Rows of features as the core takes them: an array, or an array with sparse entries beside it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ulmc.support.checks import Floats

# The kinds of entry and the layout of an id are those of cpp/include/ulmc/interface/entries.hpp.
LEVEL, TOKEN, NUMBER, VALUE = range(4)
OF_CONTEXT = 4 << 32
SPARSE = 1 << 35  # every id is at least this, and every position in a dense row is less

Entries: TypeAlias = tuple[Any, Any]  # ids and values, in lists or arrays
NO_ENTRIES: Entries = ((), ())


def first_id(column: int, kind: int) -> int:
    return ((column + 1) << 3 | kind) << 32


def split_id(entry: int) -> tuple[int, int, int]:
    """Return an entry's column, which is -1 for a dense feature, its kind and its index."""
    return (entry >> 35) - 1, entry >> 32 & 3, entry & 0xFFFFFFFF


class SparseRows:
    """One row or several. `starts` has each row's first entry and then the end, if there are
    several. `context` has the entries of a context that all the rows share.
    """

    __slots__ = ("context", "dense", "ids", "starts", "values")

    def __init__(
        self, dense: Floats, ids: Any, values: Any, starts: Any = (), context: Entries = NO_ENTRIES
    ) -> None:
        self.dense, self.ids, self.values = dense, ids, values
        self.starts, self.context = starts, context

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dense.shape

    @property
    def ndim(self) -> int:
        return self.dense.ndim

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Any) -> "SparseRows":
        dense = self.dense[rows]
        if len(self.starts) == 0:
            return SparseRows(dense, (), (), (), self.context)
        first, end = self.starts[:-1][rows], self.starts[1:][rows]
        if dense.ndim == 1:
            return SparseRows(dense, self.ids[first:end], self.values[first:end])
        starts = np.concatenate([[0], np.cumsum(end - first)])
        kept = np.repeat(first - starts[:-1], end - first) + np.arange(starts[-1])
        return SparseRows(dense, self.ids[kept], self.values[kept], starts, self.context)

    def tobytes(self) -> bytes:
        parts = self.dense, self.ids, self.values, self.starts, *self.context
        return b"".join(np.asarray(part).tobytes() for part in parts)


Rows: TypeAlias = Floats | SparseRows
# For several rows: each entry's row, in order, then its id and its value.
Part: TypeAlias = tuple[Any, Any, Any]


def dense_part(rows: Rows) -> Floats:
    return rows.dense if isinstance(rows, SparseRows) else rows


def one_row(dense: Floats, parts: list[Entries]) -> Rows:
    """Return a row from the entries of each of its fields, which must not be empty."""
    if len(parts) < 2:
        return SparseRows(dense, *parts[0]) if parts else dense
    parts.sort(key=lambda part: part[0][0])
    if any(type(ids) is np.ndarray for ids, _ in parts):
        return _joined(dense, parts)
    ids, values = [], []
    for part in parts:
        ids += part[0]
        values += part[1]
    return SparseRows(dense, ids, values)


def many_rows(dense: Floats, parts: Sequence[Part], *, in_order: bool = False) -> Rows:
    """Return rows from the entries of each field. These are sorted by id, unless `in_order`."""
    parts = [part for part in parts if len(part[0])]
    if not parts:
        return dense
    if not in_order:
        parts.sort(key=lambda part: part[1][0])
    rows, ids, values = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable") if len(parts) > 1 else slice(None)
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=len(dense)))])
    return SparseRows(dense, ids[order], values[order], starts)


def beside_context(context: Rows, candidates: Rows) -> SparseRows:
    """Return the candidates of one decision, each after its context's dense features."""
    dense, shared = dense_part(candidates), dense_part(context)
    if len(shared):
        dense = np.hstack([np.broadcast_to(shared, (len(dense), len(shared))), dense])
    entries = NO_ENTRIES
    if isinstance(context, SparseRows):
        entries = np.add(context.ids, OF_CONTEXT), context.values
    if isinstance(candidates, SparseRows):
        return SparseRows(dense, candidates.ids, candidates.values, candidates.starts, entries)
    return SparseRows(dense, (), (), (), entries)


def after_contexts(contexts: Rows, candidates: Rows) -> Rows:
    """Return one row or several to learn from, each with its own context's features first."""
    dense = np.concatenate([dense_part(contexts), dense_part(candidates)], axis=-1)
    parts = [
        (
            np.repeat(np.arange(len(rows)), np.diff(rows.starts)) if dense.ndim == 2 else (),
            np.add(rows.ids, side),
            rows.values,
        )
        for rows, side in ((contexts, OF_CONTEXT), (candidates, 0))
        if isinstance(rows, SparseRows) and len(rows.ids)
    ]
    if dense.ndim == 2 or not parts:
        return many_rows(dense, parts, in_order=True)
    return _joined(dense, [part[1:] for part in parts])


def _joined(dense: Floats, parts: list[Entries]) -> SparseRows:
    ids, values = zip(*parts, strict=True)
    return SparseRows(dense, np.concatenate(ids), np.concatenate(values))
