"""Encoding raw values as rows. Dicts, frames, files, arrays and sparse matrices all use this."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ulmc import _core
from ulmc.features import notices, rows
from ulmc.features.columns import (
    Column,
    NumberColumn,  # Old pickles of baselines look this class up in this module.
    Site,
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
)
from ulmc.features.nesting import flatten, only_amounts
from ulmc.features.planning import Capacity, checked_names, plan
from ulmc.features.rows import Rows, SparseRows
from ulmc.features.spelling import is_missing, listing, refuse_repeats
from ulmc.features.tokens import key_bytes
from ulmc.features.vocabulary import UndoLog
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.notices import say

MOST_COLUMNS = 2**17  # so that every id is exact as a float


class Encoding:
    """The columns that make up a row, and the names that they have learned.

    The `columns` given here fix the dense features. After those come `spare` more dense features,
    which the first new levels take. If the columns were sorted, `order` has the new index of each
    of the user's columns.

    `strict` means that the encoding was not fitted to a table. `closed` means that it is for a
    model that takes only numbers, so it learns nothing and gives no sparse entries. Together they
    decide what happens to an unknown key:

    - strict and not closed: it is learned.
    - strict and closed: it is refused, and so is a row that lacks a known key.
    - not strict: it is skipped, unless `learn_other_keys` was called and the encoding is not
      closed.

    Reading with `learn` gives features to new keys and names. `end_learning` then keeps or forgets
    them.
    """

    def __init__(
        self,
        columns: Iterable[Column],
        strict: bool = False,
        spare: int = 0,
        closed: bool = False,
        order: Sequence[int] = (),
    ) -> None:
        columns = list(columns)
        self.strict = strict
        self.spare = spare
        self.closed = closed
        self.order = list(order)
        self.width = sum(len(column.feature_names) for column in columns) + spare
        self.columns: list[Column] = []
        self.sites: list[Site] = []
        self.generation = 0  # rises with each `keep_only`, which makes earlier rows stale
        self._learns_keys = strict and not closed
        self._keys = Keys()
        self._undo = UndoLog()
        self._undo.spare_positions += reversed(range(self.width - spare, self.width))
        self._notices: list[str] = []
        self.unsettled = self._undo.steps  # not empty while learning awaits `end_learning`
        self.reader = _core.RowReader(
            self, self.width, closed, self._keys.columns, self._undo.steps, key_bytes
        )
        position = 0
        for column in columns:
            self._append(column, position)
            position += len(column.feature_names)

    @classmethod
    def numeric(cls, names: Iterable[Any]) -> Self:
        """Return the encoding that takes exactly these names, each with a finite number."""
        return cls(map(NumberColumn, checked_names(names)), strict=True, closed=True)

    @classmethod
    def planned(cls, columns: Sequence[Column], capacity: Capacity, *, strict: bool) -> Self:
        """Return the encoding in which a policy with this `capacity` holds these columns."""
        planned, spare, order = plan(columns, capacity, from_table=not strict)
        return cls(planned, strict, spare, closed=not capacity.sparse, order=order)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], closed: bool) -> Self:
        columns = map(column_from_json, saved["columns"])
        encoding = cls(
            columns, saved["strict"], saved.get("spare", 0), closed, saved.get("order", ())
        )
        for site, learned in zip(encoding.sites, saved.get("learned", ()), strict=False):
            site.names.restore(*learned)
        if saved.get("ignored") is not None:
            encoding.learn_other_keys(saved["ignored"])
        return encoding

    def to_json(self) -> dict[str, Any]:
        ignored = [key for key, numbers in self._keys.columns.items() if not numbers]
        return {
            "strict": self.strict,
            "spare": self.spare,
            "order": self.order,
            "columns": list(map(column_to_json, self.columns)),
            "learned": [site.names.saved() for site in self.sites],
            "ignored": ignored if self._learns_keys else None,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(), self.closed)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a baseline's pickle of format 1. Later pickles go through `from_json`."""
        Encoding.__init__(self, state["columns"], state["strict"], closed=True)

    def learn_other_keys(self, ignored: Iterable[Any]) -> None:
        """Learn new keys from now on, but skip the `ignored` names. Existing features stay."""
        self._learns_keys = not self.closed
        for name in [name for name in ignored if self._keys.match(name, ()) == name]:
            self._keys.assign(name, self._keys.columns.get(name, ()))

    @cached_property
    def first_columns(self) -> list[Column]:
        """The columns that were there when the dense features were laid out."""
        return [column for column in self.columns if not column.late]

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
        names += [""] * self.spare
        for column, site in zip(self.columns, self.sites, strict=True):
            for position, level in getattr(site.names, "spare", {}).items():
                names[position] = f"{column.name}={level}"
        return tuple(names)

    @cached_property
    def given_positions(self) -> list[int]:
        """The dense features' positions, in the order of the user's columns."""
        positions = [
            self.sites[number].position + offset
            for number in self.order or range(len(self.columns))
            for offset in range(len(self.columns[number].feature_names))
        ]
        return [*positions, *range(len(positions), self.width)]  # The spare features come last.

    def columns_of(self, key: Any) -> list[tuple[Column, Site]]:
        """Return a key's columns whose kind is known, in the order in which they take values."""
        found = [(self.columns[n], self.sites[n]) for n in self._keys.columns.get(key, ())]
        return [(column, site) for column, site in found if type(column) is not Column]

    def match(self, name: Any, present: Collection[Any]) -> Any:
        """Return the key that a name stands for, in a row that has the names `present`."""
        return self._keys.match(name, present)

    def name_of(self, entry: int) -> str:
        """Return the name of the sparse feature with this id."""
        number, kind, index = rows.split_id(entry)
        if kind == rows.NUMBER and getattr(self.columns[number], "group", None) is not None:
            number = index  # A grouped id has the group's first column, and then the true one.
        return self.columns[number].name_of(kind, index, self.sites[number])

    def row(self, context: Any, learn: bool = False) -> Rows:
        """Return the features of a mapping or a pandas Series."""
        dense, ids, values, _ = self.reader.read_records([as_dict(context)], learn, False)
        return SparseRows(dense[0], ids, values) if len(ids) else dense[0]

    def dense_row(self, context: Any) -> Floats:
        """Return the features of a closed encoding, which are all dense."""
        return rows.dense_part(self.row(context))

    def records(self, records: list[dict[Any, Any]], learn: bool = False) -> Rows:
        """Return a row for each dict."""
        checks.fits_in_memory("the encoded rows", 8.0 * len(records) * self.width)
        return _as_rows(*self.reader.read_records(records, learn, True))

    def rows(self, columns: Mapping[Any, Any], count: int, learn: bool = False) -> Rows:
        """Return `count` rows, given each column's values in a list or an array."""
        checks.fits_in_memory("the encoded rows", 8.0 * count * self.width)
        self._require_exact_keys(columns)
        cells = {
            key: self._plain_column(key, values)
            for key, values in self._keys.matched(columns, columns).items()
            if self._learns_keys or key in self._keys.columns or self._keys.is_parent(key)
        }
        return _as_rows(*self.reader.read_columns(cells, count, learn))

    def end_learning(self, keep: bool) -> None:
        """Keep and announce what was learned since the last call or, if not `keep`, undo it."""
        steps = self._undo.steps
        while steps and not keep:
            undo_step = steps.pop()
            undo_step()
        steps.clear()
        for notice in self._notices if keep else ():
            say(notice)
        self._notices.clear()

    def keep_only(self, ids: Collection[int]) -> None:
        """Forget the levels and tokens whose ids are not among these."""
        self.generation += 1
        for site in self.sites:
            site.names.keep_only(ids)

    # The compiled reader calls the next three methods. `row` has all the names in the current row.

    def plain_cells(
        self, cells: dict[Any, Any], row: Collection[Any], learn: bool
    ) -> list[tuple[int, Any]]:
        """Return the index of each cell's column, with the cell's value in plain form."""
        if not self._are_known(cells):
            self._require_exact_keys(row)
            flat = flatten(cells, partial(self._fields_kept, row))
            refuse_repeats([*flat, *(name for name in row if name not in cells)])
            cells = self._keys.matched(flat, {*row, *flat})
        found = []
        for key, value in cells.items():
            if self.closed and self.strict and key not in self._keys.columns:
                raise ValueError(f"the context has unknown features {key!r}")
            if is_missing(value) or not (self._learns_keys or key in self._keys.columns):
                continue
            column, site = self._column_for(key, value, learn)
            if type(column) is Column:
                continue
            steps_before = len(self._undo.steps)
            plain = column.read(value, site, learn and not self.closed)
            if len(self._undo.steps) > steps_before:  # The column has learned a name.
                self._notices += notices.of_new_level(column, site)
            # Without `learn`, a new key's column is temporary: it checks the value, and is dropped.
            if plain is not None and site.number < len(self.sites):
                found.append((site.number, plain))
        return found

    def missing_place(self, number: int, row: Collection[Any], learn: bool) -> int:
        self._require_exact_keys(row)
        return self.columns[number].missing_place(self.sites[number], learn and not self.closed)

    def check_dropped(self, entry: int, row: Collection[Any]) -> None:
        """Refuse a sparse entry that a closed encoding is about to drop, if it is also strict.

        Such an entry is a new level, or the indicator of a missing value.
        """
        if self.strict:
            self._require_exact_keys(row)
            raise ValueError(f"feature {self.name_of(entry)}, which this model cannot take")

    def _are_known(self, cells: dict[Any, Any]) -> bool:
        """Return whether the cells hold no nested dict, and each name is exactly a known key."""
        is_flat = not any(hasattr(value, "keys") for value in cells.values())
        return is_flat and cells.keys() <= self._keys.columns.keys()

    def _require_exact_keys(self, given: Collection[Any]) -> None:
        """If the encoding is closed and strict, refuse a row with missing or unknown keys."""
        if not (self.closed and self.strict):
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
            column, site = existing[0]
            if not isinstance(column, ValuesColumn):
                return {} if isinstance(column, SCALAR_KINDS) and not self.closed else record
            return {
                field: value
                for field, value in record.items()
                if is_amount(field, value) or (site.names.knows(field) and column.is_number(value))
            }
        if self._keys.columns.get(key) == ():  # The key is ignored.
            return record
        return {} if self._keys.is_parent(name) else only_amounts(name, record)

    def _column_for(self, key: Any, value: Any, learn: bool) -> tuple[Column, Site]:
        """Return the key's column that reads a value. A new column is added only with `learn`."""
        existing = self.columns_of(key)
        # A word such as "yes" stays the level that it was before the key had numbers.
        if len(existing) > 1 and isinstance(value, str):
            last_column, last_site = existing[-1]  # A column of levels comes last.
            if last_site.names.knows(value):
                return last_column, last_site
        for column, site in existing:
            if self.closed or column.takes(value):
                return column, site
        wanted = column_for(key, value)
        for column, site in existing:
            if type(column) is type(wanted):
                if learn and isinstance(wanted, TextColumn) and wanted.codes:
                    self._replace(site.number, replace(column, codes=True))  # type: ignore[call-arg]
                return column, site
            if not (isinstance(column, SCALAR_KINDS) and isinstance(wanted, SCALAR_KINDS)):
                raise column.refusal(value)
        wanted = replace(wanted, late=True)
        if isinstance(wanted, NumberColumn | VectorColumn):
            wanted = replace(wanted, sparse=True)
        if not learn or type(wanted) is Column:
            return wanted, wanted.site(len(self.sites), self.width, UndoLog())
        self._add(wanted)
        return wanted, self.sites[-1]

    def _add(self, column: Column) -> None:
        (key,) = checked_names([column.name])
        if len(self.columns) >= MOST_COLUMNS:
            raise ValueError(
                f"feature {key!r} is one more than the {MOST_COLUMNS:,} that a policy can have: "
                "pass names that come and go as a list of strings, or in a dict of numbers"
            )
        late_count = len(self.columns) - len(self.first_columns)
        existing = self.columns_of(key)
        if existing or key not in self._keys.columns:
            self._notices += notices.of_new_column(column, bool(existing), late_count)
        self._undo.steps.append(partial(self._remove_last, self._keys.columns.get(key)))
        self._append(replace(column, name=key), self.width)

    def _append(self, column: Column, position: int) -> None:
        site = column.site(len(self.sites), position, self._undo)
        self.columns.append(column)
        self.sites.append(site)
        self.reader.add(column.slot(site))
        numbers = (*self._keys.columns.get(column.name, ()), site.number)
        self._keys.assign(column.name, tuple(sorted(numbers, key=self._precedence)))

    def _precedence(self, number: int) -> int:
        kind = type(self.columns[number])
        return SCALAR_KINDS.index(kind) if kind in SCALAR_KINDS else 0

    def _remove_last(self, numbers: tuple[int, ...] | None) -> None:
        """Undo `_append`. `numbers` are the columns that the key had before, if it was known."""
        self._keys.assign(self.columns.pop().name, numbers)
        self.sites.pop()
        self.reader.remove_last()

    def _replace(self, number: int, column: Column) -> None:
        self._undo.steps.append(partial(self.columns.__setitem__, number, self.columns[number]))
        self.columns[number] = column

    def _plain_column(self, key: Any, values: Any) -> Any:
        """Return a list or, for a column of numbers, perhaps an array of doubles."""
        if not isinstance(values, np.ndarray):
            return values if type(values) is list else list(values)
        is_numbers = any(isinstance(column, NumberColumn) for column, _ in self.columns_of(key))
        if is_numbers and values.dtype.kind in "biuf":
            return checks.floats("a column", values)
        return values.tolist()


def as_dict(context: Any) -> dict[Any, Any]:
    """Return a mapping or a pandas Series as a dict."""
    if type(context) is dict:
        return context
    refuse_repeats(list(context.keys()))
    return dict(context.items())


def _as_rows(dense: Floats, ids: Any, values: Any, starts: Any) -> Rows:
    return SparseRows(dense, ids, values, starts) if len(ids) else dense
