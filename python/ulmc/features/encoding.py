"""The one way from raw values to a row, for dicts, frames, files, arrays and sparse matrices."""

import math
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, Self

import numpy as np

from ulmc.features import rows
from ulmc.features.columns import (
    PLAIN,
    Column,
    NumberColumn,  # a baseline's pickle names this here
    TextColumn,
    VectorColumn,
    column_for,
    column_from_json,
    column_to_json,
)
from ulmc.features.planning import Room, plan
from ulmc.features.readers import Levels, Numbers, Reader, reader_for
from ulmc.features.rows import Entries, Rows
from ulmc.features.spelling import listing, match_names, refuse_repeats
from ulmc.features.vocabulary import Ledger
from ulmc.support import checks
from ulmc.support.checks import LARGEST, Floats
from ulmc.support.errors import BadInput


class Encoding:
    """The columns that make up a row, and the names that they have learned.

    A strict encoding takes exactly its own names. Any other skips the columns that it does not
    use, and matches names as `match_names` does. `spare` dense features follow the columns' own,
    for the first levels that come. A closed encoding, for a model with no sparse posterior, learns
    nothing and gives no sparse entries.

    With `learn`, new names get features. Call `settle` afterwards, to keep or to forget them.
    """

    def __init__(
        self, columns: Iterable[Column], strict: bool = False, spare: int = 0, closed: bool = False
    ) -> None:
        self.strict, self.spare, self.closed = strict, spare, closed
        self._ledger = Ledger()
        self.readers: list[Reader] = []
        self.width = 0
        for index, column in enumerate(columns):
            self.readers.append(reader_for(column, index, self.width, self._ledger))
            self.width += len(column.feature_names)
        self._ledger.free += reversed(range(self.width, self.width + spare))
        self.width += spare
        self.names = tuple(column.name for column in self.columns)
        self._zeros = array("d", bytes(8 * self.width))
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
                    "no others: raw features need Logistic, Poisson or Linear, with scalar priors"
                )
        held, spare = plan(columns, room, fitted=not strict)
        return cls(held, strict, spare, closed=not room.sparse)

    @classmethod
    def of_first(cls, first: Mapping[Any, Iterable[Any]], room: Room) -> Self:
        """Return the encoding for these keys, each of the kind of its first value that has one."""
        names = _checked_names(first)
        columns = [_first_kind(*pair) for pair in zip(names, first.values(), strict=True)]
        return cls.planned(columns, room, strict=True)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], closed: bool) -> Self:
        columns = map(column_from_json, saved["columns"])
        encoding = cls(columns, saved["strict"], saved.get("spare", 0), closed)
        for reader, learned in zip(encoding.readers, saved.get("learned", ()), strict=False):
            reader.learned.restore(*learned)
        return encoding

    def to_json(self) -> dict[str, Any]:
        return {
            "strict": self.strict,
            "spare": self.spare,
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
        if type(context) is not dict and not isinstance(context, Mapping):
            refuse_repeats(list(context.keys()))
            context = dict(context.items())
        parts: list[Entries] = []
        dense, learn = self._zeros[:], learn and not self.closed
        readers = self._write_usual(context, dense, parts)
        if readers is None:
            keys = self.keys_in(context)
            context = {name: context[key] for name, key in zip(self.names, keys, strict=True)}
            dense, parts, readers = self._zeros[:], [], self.readers
        for reader in readers:
            value = context[reader.column.name]
            if type(reader) is Reader:
                reader = self._resolve(reader, [value], learn)
            reader.write(value, dense, parts, learn)
        if self.closed and parts:
            parts = self._dropped(parts[0][0][0])
        return rows.one_row(np.frombuffer(dense), parts)

    def dense_row(self, context: Any) -> Floats:
        """Return the features of a closed encoding, which are all dense."""
        return rows.dense_part(self.row(context))

    def rows(self, columns: Mapping[Any, Any], count: int, learn: bool = False) -> Rows:
        """Return `count` rows, given each column's values."""
        checks.fits_in_memory("the encoded rows", 8.0 * count * self.width)
        dense, parts, learn = np.zeros((count, self.width)), [], learn and not self.closed
        for reader, key in zip(self.readers[:], self.keys_in(columns), strict=True):
            values = columns[key]
            if type(reader) is Reader:
                reader = self._resolve(reader, values, learn)
            parts += reader.write_all(values, dense, learn) if count else []
        for owners, ids, _ in parts if self.closed else ():
            if len(ids):
                parts = self._dropped(ids[0], int(owners[0]))
        return rows.many_rows(dense, parts)

    def _group(self) -> None:
        numbers = [reader for reader in self.readers if type(reader) is Numbers]
        levels = [reader for reader in self.readers if type(reader) is Levels]
        self._grouped: list[Any] = [
            r for r in self.readers if getattr(r.column, "group", None) is not None
        ]
        self._grouped_ids = np.array([reader.first for reader in self._grouped])
        self._get_numbers, self._get_levels = _getter(numbers or self._grouped), _getter(levels)
        self._positions = [reader.position for reader in numbers]
        self._caches = [reader.vocabulary.cache for reader in levels]
        usual = {*numbers, *levels, *self._grouped}
        self._others = [reader for reader in self.readers if reader not in usual]
        self._not_numbers = levels + self._others
        self._keys_wanted = frozenset(self.names)

    def _write_usual(self, context: Any, dense: Any, parts: list[Entries]) -> list[Reader] | None:
        """Write plain numbers and known levels without a Python call for each, as their readers
        would. Return the readers that are still needed, or None for all.
        """
        keys = context.keys()
        if not (keys == self._keys_wanted if self.strict else keys >= self._keys_wanted):
            return None
        if self._positions or self._grouped:
            numbers = self._get_numbers(context)
            try:
                if not (set(map(type, numbers)) <= PLAIN and math.hypot(*numbers) <= LARGEST):
                    return None
            except OverflowError:
                return None
            for position, number in zip(self._positions, numbers):  # noqa: B905
                dense[position] = number
            if self._grouped:
                parts.append((self._grouped_ids, np.array(numbers, np.float64)))
        if self._caches:
            try:
                places: list[Any] = list(map(dict.get, self._caches, self._get_levels(context)))
                if max(places) < rows.SPARSE:
                    for place in places:
                        dense[place] = 1.0
                    return self._others
            except TypeError:  # a level is new, or is no level
                return self._not_numbers
            for place in places:
                if place < rows.SPARSE:
                    dense[place] = 1.0
                else:
                    parts.append(([place], [1.0]))
        return self._others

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

    def keys_in(self, available: Iterable[Any]) -> Sequence[Any]:
        if not self.strict:
            return match_names(self.names, available)
        given, own = set(available), self._keys_wanted
        if given != own:
            faults = {"lacks": own - given, "has unknown": given - own}
            found = (
                f"{fault} features {listing(sorted(names, key=str))}"
                for fault, names in faults.items()
                if names
            )
            raise ValueError(f"the context {' and '.join(found)}")
        return self.names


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


def _getter(readers: list[Any]) -> Callable[[Any], Sequence[Any]]:
    names = [reader.column.name for reader in readers]
    return itemgetter(*names) if len(names) > 1 else lambda context: [context[names[0]]]
