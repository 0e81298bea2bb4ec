"""The one way from raw values to a row, for dicts, frames, files, arrays and sparse matrices."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np

from ulmc import _core
from ulmc.features import rows
from ulmc.features.columns import (
    Column,
    NumberColumn,  # a baseline's pickle names this here
    TextColumn,
    VectorColumn,
    column_for,
    column_from_json,
    column_to_json,
)
from ulmc.features.nesting import opened
from ulmc.features.planning import Room, plan
from ulmc.features.readers import Levels, Numbers, Reader, reader_for
from ulmc.features.rows import Entries, Rows
from ulmc.features.spelling import fold_name, listing, match_names, refuse_repeats
from ulmc.features.vocabulary import Ledger
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput


class Encoding:
    """The columns that make up a row, and the names that they have learned.

    A strict encoding takes exactly its own names. Any other skips the columns that it does not
    use, and matches names as `match_names` does. `spare` dense features follow the columns' own,
    for the first levels that come. A closed encoding, for a model with no sparse posterior, learns
    nothing and gives no sparse entries. If the columns were sorted, `order` has their indices as
    the user had them.

    With `learn`, new names get features. Call `settle` afterwards, to keep or to forget them.
    """

    def __init__(
        self,
        columns: Iterable[Column],
        strict: bool = False,
        spare: int = 0,
        closed: bool = False,
        order: Sequence[int] = (),
    ) -> None:
        self.strict, self.spare, self.closed, self.order = strict, spare, closed, list(order)
        self._ledger = Ledger()
        self.readers: list[Reader] = []
        self.width = 0
        for index, column in enumerate(columns):
            self.readers.append(reader_for(column, index, self.width, self._ledger))
            self.width += len(column.feature_names)
        self._ledger.free += reversed(range(self.width, self.width + spare))
        self.width += spare
        self.names = tuple(column.name for column in self.columns)
        self._group()

    @classmethod
    def numeric(cls, names: Iterable[Any]) -> Self:
        """Return the encoding that takes exactly these names, each with a finite number."""
        columns = [NumberColumn(name) for name in _checked_names(names)]
        return cls(columns, strict=True, closed=True)

    @classmethod
    def planned(cls, columns: Sequence[Column], room: Room, *, strict: bool) -> Self:
        """Return the encoding in which a policy with this `room` holds these columns."""
        for column in () if room.sparse else columns:
            is_fitted = isinstance(column, TextColumn) and not strict
            if not (is_fitted or isinstance(column, NumberColumn | VectorColumn)):
                raise ValueError(
                    f"feature {column.name!r} is not a number or a vector, and {room.family} takes "
                    "no others: raw features need Logistic, Poisson, Linear or Revenue, with "
                    "scalar priors"
                )
        # Sorted, a table's columns give one fit in any order. Other models go by position.
        ranked = sorted(columns, key=_by_name) if room.sparse and not strict else list(columns)
        places = {column.name: index for index, column in enumerate(ranked)}
        order = [places[column.name] for column in columns] if ranked != list(columns) else []
        held, spare = plan(ranked, room, fitted=not strict)
        return cls(held, strict, spare, not room.sparse, order)

    @classmethod
    def of_first(cls, first: Mapping[Any, Iterable[Any]], room: Room) -> Self:
        """Return the encoding for these keys, each of the kind of its first value that has one."""
        names = _checked_names(first)
        columns = [_first_kind(*pair) for pair in zip(names, first.values(), strict=True)]
        return cls.planned(columns, room, strict=True)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], closed: bool) -> Self:
        columns = map(column_from_json, saved["columns"])
        encoding = cls(
            columns, saved["strict"], saved.get("spare", 0), closed, saved.get("order", ())
        )
        for reader, learned in zip(encoding.readers, saved.get("learned", ()), strict=False):
            reader.learned.restore(*learned)
        return encoding

    def to_json(self) -> dict[str, Any]:
        return {
            "strict": self.strict,
            "spare": self.spare,
            "order": self.order,
            "columns": list(map(column_to_json, self.columns)),
            "learned": [reader.learned.saved() for reader in self.readers],
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(), self.closed)

    def __setstate__(self, state: dict[str, Any]) -> None:  # of a baseline's pickle of format 1
        Encoding.__init__(self, state["columns"], state["strict"], closed=True)

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(reader.column for reader in self.readers)

    @property
    def is_unnamed(self) -> bool:
        """Whether it reads arrays or sparse matrices, which are too wide to be dense."""
        return self.names == (None,)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The dense features' names. A spare one that no level has taken has the name ""."""
        names = [name for column in self.columns for name in column.feature_names]
        names += [""] * self.spare
        for reader in self.readers:
            for position, level in reader.vocabulary.spare.items():
                names[position] = f"{reader.column.name}={level}"
        return tuple(names)

    @cached_property
    def given_positions(self) -> list[int]:
        """The dense features' positions, in the order of the user's columns."""
        readers = [self.readers[index] for index in self.order] or self.readers
        own = [r.position + at for r in readers for at in range(len(r.column.feature_names))]
        return [*own, *range(len(own), self.width)]

    def name_of(self, entry: int) -> str:
        column, kind, index = rows.split_id(entry)
        if kind == rows.NUMBER and self.readers[column] in self._grouped[:1]:
            column = index
        return self.readers[column].name_of(kind, index)

    def settle(self, keep: bool) -> None:
        undo = self._ledger.undo
        while undo and not keep:
            undo.pop()()
        undo.clear()

    def row(self, context: Any, learn: bool = False) -> Rows:
        """Return the features of a mapping or a pandas Series."""
        if type(context) is not dict:
            refuse_repeats(list(context.keys()))
            context = dict(context.items())
        is_whole = len(context) == len(self.names) or not self.strict
        dense = _core.plain_row(context, self._plan, self.width) if is_whole else None
        parts: list[Entries] = []
        readers, learn = self._others, learn and not self.closed
        if type(dense) is tuple:
            dense, ids, values = dense
            if not readers and not self.closed:
                return rows.SparseRows(dense, ids, values)
            parts = [([entry], [value]) for entry, value in zip(ids, values, strict=True)]
        elif dense is not None and not readers:
            return dense  # type: ignore[no-any-return]
        if dense is None or not context.keys() >= self._other_names:
            context = dict(zip(self.names, self.values_in(context), strict=True))
            dense, parts, readers = np.zeros(self.width), [], self.readers
        for reader in readers:
            value = context[reader.column.name]
            if type(reader) is Reader:
                reader = self._resolve(reader, [value], learn)
            reader.write(value, dense, parts, learn)
        if self.closed and parts:
            parts = self._dropped(parts[0][0][0])
        return rows.one_row(dense, parts)

    def dense_row(self, context: Any) -> Floats:
        """Return the features of a closed encoding, which are all dense."""
        return rows.dense_part(self.row(context))

    def rows(self, columns: Mapping[Any, Any], count: int, learn: bool = False) -> Rows:
        """Return `count` rows, given each column's values."""
        checks.fits_in_memory("the encoded rows", 8.0 * count * self.width)
        dense, parts, learn = np.zeros((count, self.width)), [], learn and not self.closed
        for reader, values in zip(self.readers[:], self._columns_in(columns), strict=True):
            if type(reader) is Reader:
                reader = self._resolve(reader, values, learn)
            parts += reader.write_all(values, dense, learn) if count else []
        for owners, ids, _ in parts if self.closed else ():
            if len(ids):
                parts = self._dropped(ids[0], int(owners[0]))
        return rows.many_rows(dense, parts)

    def _group(self) -> None:
        """Set apart the columns that `plain_row` can read without a Python call for each."""
        self._grouped: list[Any] = [
            r for r in self.readers if getattr(r.column, "group", None) is not None
        ]
        targets = [(r.index, r, r.position) for r in self.readers if type(r) is Numbers]
        targets += [(r.column.group, r, r.first) for r in self._grouped]
        targets += [(r.index, r, r.vocabulary.cache) for r in self.readers if type(r) is Levels]  # type: ignore[misc]
        targets.sort(key=itemgetter(0))
        self._plan = [
            part for _, reader, target in targets for part in (reader.column.name, target)
        ]
        plain = {reader for _, reader, _ in targets}
        self._others = [reader for reader in self.readers if reader not in plain]
        self._other_names = {reader.column.name for reader in self._others}

    def _resolve(self, reader: Reader, values: Iterable[Any], learn: bool) -> Reader:
        """Return an open column's reader for these values. Having come late, it is sparse."""
        column = _first_kind(reader.column.name, values)
        if isinstance(column, NumberColumn | VectorColumn):
            column = replace(column, sparse=True)
        found = reader_for(column, reader.index, reader.position, self._ledger)
        if learn and type(found) is not Reader:
            self._ledger.undo.append(lambda: self._set(reader))
            self._set(found)
        return found

    def _set(self, reader: Reader) -> None:
        self.readers[reader.index] = reader
        self._group()

    def _dropped(self, entry: int, row: int | None = None) -> list[Any]:
        """A closed encoding has no feature for a new level, or for a missing value."""
        if self.strict:
            raise BadInput(f"feature {self.name_of(entry)}, which this model cannot take", row)
        return []

    def values_in(self, context: Any) -> list[Any]:
        """Return a context's value for each column."""
        cells = {key: [context[key]] for key in context.keys()}  # noqa: SIM118
        return [value for (value,) in self._columns_in(cells)]

    def _columns_in(self, columns: Mapping[Any, Any]) -> Iterator[Any]:
        given, own = set(columns), set(self.names)
        if not (self.strict or given >= own):
            flat = opened(columns, self.names, lambda _: True)
            return (flat[key] for key in match_names(self.names, flat))
        if self.strict and given != own:
            faults = {"lacks": own - given, "has unknown": given - own}
            found = (
                f"{fault} features {listing(sorted(names, key=str))}"
                for fault, names in faults.items()
                if names
            )
            raise ValueError(f"the context {' and '.join(found)}")
        return (columns[name] for name in self.names)


def _by_name(column: Column) -> list[str]:
    """Puts x2 before x10, so that numbered columns keep their order."""
    return [
        re.sub(r"\d+", lambda digits: digits[0].zfill(9), fold_name(column.name)),
        str(column.name),
    ]


def _checked_names(names: Iterable[Any]) -> list[checks.Label]:
    try:
        checked = [checks.label(name) for name in names]
    except TypeError:
        raise TypeError("a feature's name must be a str or an int") from None
    refuse_repeats(checked)
    return checked


def _first_kind(name: Any, values: Iterable[Any]) -> Column:
    kinds = (column_for(name, value) for value in values)
    return next((column for column in kinds if type(column) is not Column), Column(name))
