"""Encoding raw values as rows. Dicts, frames, files, arrays and sparse matrices all use this."""

import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np

from ulmc import _core
from ulmc.features import notices, rows, values, vocabulary
from ulmc.features.columns import (
    Column,
    NumberColumn,
    TextColumn,
    ValuesColumn,
    VectorColumn,
)
from ulmc.features.keys import Keys
from ulmc.features.kinds import (
    SCALAR_KINDS,
    column_for,
    column_from_json,
    column_to_json,
    is_amount,
    is_id,
    kind_of,
)
from ulmc.features.nesting import flatten, only_amounts
from ulmc.features.planning import Capacity, checked_names, plan
from ulmc.features.rows import Rows, SparseRows
from ulmc.features.spelling import is_missing, listing, refuse_repeats, token_key
from ulmc.support import checks
from ulmc.support.checks import Floats

MOST_COLUMNS = 2**17  # so that every id is exact as a float
_MOST_SHAPES = 5  # with so many columns, a key takes no vector of a further length
_SOME_LEVELS = 3  # fewer may be a smoke test, or a form that sends numbers as text


class Encoding:
    """The columns that make up a row, and the names that they have learned.

    The `columns` given here fix the dense features. After those come `spare` more, which are 0 but
    for the levels that files up to format 5 keep there. If the columns were sorted, `order` has the
    new index of each of the user's columns.

    An encoding is `dense_only` if its model has no sparse posterior. It then learns nothing.

    `on_unknown` says what happens to an unknown key. An encoding that was fitted to a table will
    "skip" it, until `learn_other_keys`. Any other will "learn" it or, if it is `dense_only`,
    "refuse" it, along with any row that lacks a known key.

    A key keeps the shape of its first value, such as a vector's length, and refuses any other. But
    a service's keys come from strangers, and one odd row must not lock the others out. So there
    only the first `trusted` columns refuse. Any other key gets a column for each of a few shapes.

    Reading with `learn` gives features to new keys and names. `end_learning` then keeps or forgets
    them.
    """

    def __init__(
        self,
        columns: Iterable[Column],
        *,
        from_table: bool = True,
        dense_only: bool = False,
        spare: int = 0,
        order: Sequence[int] = (),
    ) -> None:
        columns = list(columns)
        self.from_table = from_table
        self.dense_only = dense_only
        self.on_unknown: Literal["skip", "refuse", "learn"] = (
            "skip" if from_table else "refuse" if dense_only else "learn"
        )
        self.spare = spare
        self.order = list(order)
        self.width = sum(len(column.feature_names) for column in columns) + spare
        self.columns: list[Column] = []
        self.trusted: int | None = None  # None if all are
        self.generation = 0  # rises with each `keep_only`, which makes earlier rows stale
        # What awaits `end_learning`, each with its column's index: the place of a new name, None
        # for a new column, or a column as it was before a change. The vocabularies add to it too.
        self.unsettled: list[tuple[int, int | Column | None]] = []
        self._keys = Keys()
        self._positions: list[int] = []  # of each column's first dense feature
        self._vocabularies: list[_core.Vocabulary] = []
        # The garbage collector cannot see into the reader, so it must not keep this alive.
        weak = weakref.proxy(self)
        self.reader = _core.RowReader(
            self.width,
            dense_only,
            self.on_unknown == "refuse",
            self._keys.columns,
            self._keys.fields,
            partial(Encoding._convert, weak),
            partial(Encoding._refuse, weak),
            token_key,
            values.as_moment,
        )
        position = 0
        for column in columns:
            self._append(column, position)
            position += len(column.feature_names)

    @classmethod
    def numeric(cls, names: Iterable[Any]) -> Self:
        """Return the encoding that takes exactly these names, each with a finite number."""
        return cls(map(NumberColumn, checked_names(names)), from_table=False, dense_only=True)

    @classmethod
    def planned(cls, columns: Sequence[Column], capacity: Capacity, *, from_table: bool) -> Self:
        """Return the encoding in which a policy with this `capacity` holds these columns."""
        held, spare, order = plan(columns, capacity, from_table)
        dense_only = not capacity.sparse
        return cls(held, from_table=from_table, dense_only=dense_only, spare=spare, order=order)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], dense_only: bool) -> Self:
        encoding = cls(
            map(column_from_json, saved["columns"]),
            from_table=not saved["strict"],
            dense_only=dense_only,
            spare=saved.get("spare", 0),
            order=saved.get("order", ()),
        )
        for number, learned in enumerate(saved.get("learned", ())):
            vocabulary.restore(*encoding._column(number), number, *learned)
        encoding.trusted = saved.get("trusted")
        if saved.get("ignored") is not None:
            encoding.learn_other_keys(saved["ignored"])
        return encoding

    def to_json(self) -> dict[str, Any]:
        ignored = [key for key, numbers in self._keys.columns.items() if not numbers]
        return {
            "strict": not self.from_table,
            "spare": self.spare,
            "order": self.order,
            "trusted": self.trusted,
            "columns": list(map(column_to_json, self.columns)),
            "learned": [vocabulary.saved(*self._column(n), n) for n in range(len(self.columns))],
            "ignored": ignored if self.on_unknown == "learn" else None,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(), self.dense_only)

    def learn_other_keys(self, ignored: Iterable[Any]) -> None:
        """Learn new keys from now on, but skip the `ignored` names. Existing features stay."""
        if not self.dense_only:
            self.on_unknown = "learn"
        for name in [name for name in ignored if self._keys.match(name, ()) == name]:
            self._keys.assign(name, self._keys.columns.get(name, ()))

    @cached_property
    def first_columns(self) -> list[Column]:
        """The columns that were there when the dense features were laid out."""
        return [column for column in self.columns if not column.late]

    @cached_property
    def numeric_keys(self) -> set[Any]:
        """The keys of the first columns that hold numbers or ids."""
        return {
            column.name
            for column in self.first_columns
            if isinstance(column, NumberColumn)
            or (isinstance(column, TextColumn) and is_id(column.name, 1))
        }

    @property
    def names(self) -> tuple[Any, ...]:
        """The keys that have columns."""
        return tuple(key for key, numbers in self._keys.columns.items() if numbers)

    @property
    def is_unnamed(self) -> bool:
        """Whether the rows are arrays or sparse matrices that are too wide to be dense."""
        return bool(self.columns) and self.columns[0].name is None

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The dense features' names. A spare one that no level has taken has the name ""."""
        names = [name for column in self.columns for name in column.feature_names]
        spare = self._spare_names()
        return (*names, *(spare.get(place, "") for place in range(len(names), self.width)))

    @cached_property
    def given_positions(self) -> list[int]:
        """The dense features' positions, in the order of the user's columns."""
        positions = [
            self._positions[number] + offset
            for number in self.order or range(len(self.columns))
            for offset in range(len(self.columns[number].feature_names))
        ]
        return [*positions, *range(len(positions), self.width)]  # The spare features come last.

    @cached_property
    def number_positions(self) -> list[int]:
        """The dense positions of the numbers that are not in a vector."""
        return [
            position + offset
            for column, position in zip(self.columns, self._positions, strict=True)
            if isinstance(column, NumberColumn | ValuesColumn)
            for offset in range(len(getattr(column, "levels", column.feature_names[:1])))
        ]

    def columns_of(self, key: Any) -> list[tuple[Column, _core.Vocabulary]]:
        """Return a key's columns whose kind is known, in the order in which they take values."""
        return list(map(self._column, self._numbers_of(key)))

    def match(self, name: Any, present: Collection[Any]) -> Any:
        """Return the key that a name stands for, in a row that has the names `present`."""
        return self._keys.match(name, present)

    def name_of(self, entry: int) -> str:
        """Return the name of the sparse feature with this id."""
        number, kind, index = rows.split_id(entry)
        if kind == rows.NUMBER and getattr(self.columns[number], "group", None) is not None:
            number = index  # A grouped id has the group's first column, and then the true one.
        column, names = self._column(number)
        return column.name_of(kind, index, names.name(entry & ~rows.OF_CONTEXT))

    def row(self, context: Any, learn: bool = False) -> Rows:
        """Return the features of a mapping or a pandas Series."""
        dense, ids, numbers, _ = self.reader.read_records([as_dict(context)], learn, False)
        return SparseRows(dense[0], ids, numbers) if len(ids) else dense[0]

    def dense_row(self, context: Any) -> Floats:
        """Return the features of an encoding that is `dense_only`."""
        return rows.dense_part(self.row(context))

    def records(self, records: list[dict[Any, Any]], learn: bool = False) -> Rows:
        """Return a row for each dict."""
        checks.fits_in_memory("the encoded rows", 8.0 * len(records) * self.width)
        return _as_rows(*self.reader.read_records(records, learn, True))

    def rows(self, columns: Mapping[Any, Any], count: int, learn: bool = False) -> Rows:
        """Return `count` rows, given each column's values in a list or an array."""
        checks.fits_in_memory("the encoded rows", 8.0 * count * self.width)
        self._require_exact_keys(columns)
        present = set(self._keys.names_in(columns))
        cells = {
            key: self._plain_column(key, columns[name])
            for key, name in self._keys.matched(columns, present).items()
            if self.on_unknown == "learn" or key in self._keys.columns or self._keys.is_parent(key)
        }
        return _as_rows(*self.reader.read_columns(cells, count, learn))

    def set_fills(self, typical: Sequence[float]) -> None:
        """Have each dense number's typical value stand in for a missing one from now on."""
        for number, column in enumerate(() if self.from_table else self.columns):
            if isinstance(column, NumberColumn) and not (column.sparse or column.fill is None):
                self._set(number, replace(column, fill=typical[self._positions[number]]))

    def require_usual_keys(self, context: dict[Any, Any], learned: Collection[int]) -> None:
        """Refuse a context with a new key, or without one that no row has lacked.

        `learned` has the ids of the features that some row has had.
        """
        present = set(self._keys.names_in(context))
        keys = [self.match(name, present) for name in context]
        unknown = [k for k in keys if k not in self._keys.columns and not self._keys.is_parent(k)]
        if unknown and self.on_unknown == "learn":
            raise ValueError(f"no update has had the features {listing(unknown)}")
        if self.dense_only:  # Reading the context will refuse any key that it lacks.
            return
        # The entries of a row without any keys are the marks of missing values.
        ids, marks = (set(self.reader.read_records([r], False, False)[1]) for r in (context, {}))
        lacking = sorted(int(entry) for entry in ids & marks if entry not in learned)
        if absent := [self.columns[rows.split_id(entry)[0]].name for entry in lacking]:
            raise ValueError(
                f"every update has had the features {listing(absent)}, so nothing is known of a "
                "context without them: give each a value"
            )

    def end_learning(self, keep: bool) -> None:
        """Keep and announce what was learned since the last call or, if not `keep`, undo it."""
        changes = self.unsettled[:]
        self.unsettled.clear()
        if keep:
            self._announce(changes)
            return
        count = len(self.columns)
        for number, change in reversed(changes):
            if isinstance(change, int):
                self._vocabularies[number].forget(change)
            elif change is not None:
                self._set(number, change)
            else:
                del self.columns[number], self._positions[number], self._vocabularies[number]
                self.reader.remove_last()
        if len(self.columns) < count:
            self._keys.keep_columns(len(self.columns))

    def keep_only(self, ids: Collection[int]) -> None:
        """Forget the sparse levels and tokens whose ids are not among these."""
        self.generation += 1
        for names in self._vocabularies:
            for place in names.places():
                if place >= self.width and place not in ids:
                    names.forget(place)

    def _announce(self, changes: list[tuple[int, int | Column | None]]) -> None:
        for number, change in changes:
            column = self.columns[number]
            if change is None:
                others = [self.columns[n] for n in self._keys.columns[column.name] if n < number]
                notices.of_new_column(column, others, number - len(self.first_columns))
            elif isinstance(column, TextColumn) and not self.generation:
                last = rows.first_id(number, rows.LEVEL) + notices.SAMPLE_LEVELS - 1
                if change == last:
                    notices.of_levels(*self._column(number), last)

    def _convert(
        self, cells: dict[Any, Any], row: Mapping[Any, Any], learn: bool
    ) -> list[tuple[Any, int, object]]:
        """Return the key, the column's index and the plain value of cells that the reader left."""
        has_dicts = any(isinstance(value, Mapping) for value in cells.values())
        if has_dicts or not cells.keys() <= self._keys.columns.keys():
            self._require_exact_keys(row)
            present = set(self._keys.names_in(row))
            flat = flatten(cells, partial(self._fields_kept, present))
            matched = self._keys.matched(flat, {*present, *flat})
            cells = {key: flat[name] for key, name in matched.items()}
        found = []
        for key, value in cells.items():
            if key not in self._keys.columns and self.on_unknown == "refuse":
                raise ValueError(f"the context has unknown features {key!r}")
            if is_missing(value) or (key not in self._keys.columns and self.on_unknown == "skip"):
                continue
            column, number = self._column_for(key, value, learn)
            plain = column.plain(value)
            if plain is not None and number is not None:
                found.append((key, number, plain))
        return found

    def _refuse(self, entry: int, row: Mapping[Any, Any]) -> None:
        """Refuse a row for a new level, or a missing value, that has no feature."""
        self._require_exact_keys(row)
        raise ValueError(f"feature {self.name_of(entry)}, which this policy cannot take")

    def _require_exact_keys(self, given: Collection[Any]) -> None:
        """Refuse a row with missing or unknown keys, if the encoding is one that does."""
        if self.on_unknown != "refuse":
            return
        expected = set(self.names)
        # A nested dict stands for the keys that are its fields.
        parents = tuple(f"{name}." for name in given if self._keys.is_parent(name))
        present = {name for name in given if name in expected or not self._keys.is_parent(name)}
        present |= {key for key in expected if str(key).startswith(parents)}
        faults = {"lacks": expected - present, "has unknown": present - expected}
        found = [
            f"{fault} features {listing(sorted(names, key=str))}"
            for fault, names in faults.items()
            if names
        ]
        if found:
            raise ValueError(f"the context {' and '.join(found)}")

    def _fields_kept(
        self, row: Collection[Any], name: Any, record: Mapping[Any, Any]
    ) -> Mapping[Any, Any]:
        """Return the fields of a nested dict that stay in it. The others are flattened."""
        key = self._keys.match(name, row)
        if existing := self.columns_of(key):
            column, names = existing[0]
            if not isinstance(column, ValuesColumn):
                is_open = isinstance(column, SCALAR_KINDS) or not self._is_trusted(key)
                return {} if is_open and not self.dense_only else record
            return {
                field: value
                for field, value in record.items()
                if is_amount(field, value) or (names.knows(field) and values.is_number(value))
            }
        if self._keys.columns.get(key) == ():  # The key is ignored.
            return record
        return {} if self._keys.is_parent(name) else only_amounts(name, record)

    def _column_for(self, key: Any, value: object, learn: bool) -> tuple[Column, int | None]:
        """Return the key's column that reads a value, and its index.

        Without `learn`, a new column serves only to check the value, and has no index.
        """
        numbers = self._numbers_of(key)
        # A word such as "yes" stays the level that it was before the key had numbers. A column of
        # levels comes last. Until the key has numbers, 7 is the level "7" if there is one.
        if numbers and (len(numbers) == 1 or isinstance(value, str)):
            column, names = self._column(numbers[-1])
            if isinstance(column, TextColumn) and values.is_scalar(value) and names.knows(value):
                if learn and not column.codes and not isinstance(value, str):
                    self._take_codes(numbers[-1])
                return column, numbers[-1]
        for number in numbers:
            if self.dense_only or self.columns[number].takes(value):
                return self.columns[number], number
        # Only a key's first value can show that it holds lists like a|b.
        wanted = column_for(key, value) if numbers else kind_of(key, [value])
        wanted = replace(wanted, late=True)
        for number in numbers:
            column = self.columns[number]
            if type(column) is type(wanted) and not isinstance(column, VectorColumn):
                # This is a new numeral. A few levels show that the key's numbers are codes too.
                if learn and isinstance(column, TextColumn) and self._has_some_levels(number):
                    self._take_codes(number)
                return column, number
            are_scalars = isinstance(column, SCALAR_KINDS) and isinstance(wanted, SCALAR_KINDS)
            is_one_too_many = isinstance(wanted, VectorColumn) and len(numbers) >= _MOST_SHAPES
            if not are_scalars and (self._is_trusted(key) or is_one_too_many):
                column.plain(value)  # This raises an error that says what the column takes.
                raise column.refusal(value)
        if isinstance(wanted, NumberColumn | VectorColumn):
            wanted = replace(wanted, sparse=True)
        if not learn or type(wanted) is Column:
            return wanted, None
        (key,) = checked_names([key])
        if len(self.columns) >= MOST_COLUMNS:
            raise ValueError(
                f"feature {key!r} is one more than the {MOST_COLUMNS:,} that a policy can have: "
                "pass names that come and go as a list of strings, or in a dict of numbers"
            )
        self.unsettled.append((len(self.columns), None))
        self._append(replace(wanted, name=key), self.width)
        return wanted, len(self.columns) - 1

    def _is_trusted(self, key: Any) -> bool:
        return self.trusted is None or min(self._numbers_of(key)) < self.trusted

    def _append(self, column: Column, position: int) -> None:
        number = len(self.columns)
        self.columns.append(column)
        self._positions.append(position)
        names = vocabulary.new(column, number, position, self.unsettled)
        self._vocabularies.append(names)
        self._set(number, column)
        numbers = (*self._keys.columns.get(column.name, ()), number)
        self._keys.assign(column.name, tuple(sorted(numbers, key=self._precedence)))

    def _set(self, number: int, column: Column) -> None:
        self.columns[number] = column
        placement = column.placement(number, self._positions[number])
        self.reader.set_column(number, placement, self._vocabularies[number])

    def _precedence(self, number: int) -> int:
        kind = type(self.columns[number])
        return SCALAR_KINDS.index(kind) if kind in SCALAR_KINDS else 0

    def _column(self, number: int) -> tuple[Column, _core.Vocabulary]:
        return self.columns[number], self._vocabularies[number]

    def _take_codes(self, number: int) -> None:
        """Have a column of levels read numbers as levels too."""
        column = self.columns[number]
        assert isinstance(column, TextColumn)
        self.unsettled.append((number, column))
        self._set(number, replace(column, codes=True))

    def _has_some_levels(self, number: int) -> bool:
        return len(self._vocabularies[number].places()) + 1 >= _SOME_LEVELS  # with the new one

    def _numbers_of(self, key: Any) -> list[int]:
        return [n for n in self._keys.columns.get(key, ()) if type(self.columns[n]) is not Column]

    def _spare_names(self) -> dict[int, str]:
        """Return the name of each spare dense feature that a level has taken."""
        return {
            place: f"{column.name}={level}"
            for column, names in zip(self.columns, self._vocabularies, strict=True)
            if isinstance(column, TextColumn)
            for place in range(self.width - self.spare, self.width)
            if (level := names.name(place)) is not None
        }

    def _plain_column(self, key: Any, cells: Any) -> Any:
        """Return a list or, for a column of numbers, perhaps an array of doubles."""
        if not isinstance(cells, np.ndarray):
            return cells if type(cells) is list else list(cells)
        is_numbers = any(isinstance(column, NumberColumn) for column, _ in self.columns_of(key))
        if is_numbers and cells.dtype.kind in "biuf":
            return checks.floats("a column", cells)
        return cells.tolist()


def as_dict(context: Any) -> dict[Any, Any]:
    """Return a mapping or a pandas Series as a dict."""
    if type(context) is dict:
        return context
    refuse_repeats(list(context.keys()))
    return dict(context.items())


def _as_rows(dense: Floats, ids: Any, numbers: Floats, starts: Any) -> Rows:
    return SparseRows(dense, ids, numbers, starts) if len(ids) else dense
