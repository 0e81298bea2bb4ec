"""One class for each kind of named value. docs/features.md lists the kinds.

A column says which values it `takes`, and `read` turns one into the plain form that the compiled
reader writes into a row (cpp/bindings/row_reader.hpp). `slot` tells that reader where to write.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ulmc.features import rows, values
from ulmc.features.rows import Entries, Form, Slot
from ulmc.features.spelling import MISSING, fold, is_missing
from ulmc.features.tokens import Tokens
from ulmc.features.values import COLLECTIONS, SparseVector
from ulmc.features.vocabulary import MOST_NAMES, UndoLog, Vocabulary
from ulmc.support import checks
from ulmc.support.checks import LARGEST, Floats


class Site(NamedTuple):
    """Where a column is in an encoding, and the names that it has learned there."""

    number: int  # its index among the encoding's columns
    position: int  # the index of its first dense feature
    names: Any  # a Vocabulary, or a bag's Tokens


@dataclass(frozen=True)
class Column:
    """The base class of all columns.

    An instance of this class itself is a key whose kind is not known yet, since every value so far
    was missing or empty.
    """

    name: Any  # None for an array whose features have no names
    # A late column was added after the dense features were laid out. Its indicator feature marks
    # the rows that have a value, so that an absent key costs a row nothing. The indicator of any
    # other column marks the rows that lack a value.
    late: bool = field(default=False, kw_only=True)

    WANTED: ClassVar[str] = "missing"  # what a value must be, for error messages

    @property
    def feature_names(self) -> list[str]:
        """The names of the dense features that the column always has."""
        return []

    def site(self, number: int, position: int, undo: UndoLog) -> Site:
        return Site(number, position, Vocabulary(rows.first_id(number, rows.LEVEL), undo))

    def slot(self, site: Site) -> Slot:
        return Slot(Form.PLACES, {})

    def takes(self, value: Any) -> bool:
        """Return whether this column should read the value, which is not a missing one."""
        return False

    def read(self, value: Any, site: Site, learn: bool) -> Any:
        """Return a value in plain form, or None if it stands for a missing one."""
        raise self.refusal(value)

    def missing_place(self, site: Site, learn: bool) -> int:
        """Return the place that marks a missing value. The reader asks if the slot lacks it."""
        raise ValueError(f"feature {self.name!r} is missing, which this policy cannot take")

    def name_of(self, kind: int, index: int, site: Site) -> str:
        """Return the name of one of the column's sparse features."""
        return f"{self.name}={site.names.name(index)}"

    def refusal(self, value: Any, wanted: str | None = None) -> ValueError:
        subject = "a row" if self.name is None else f"feature {self.name!r}"
        return ValueError(f"{subject} must be {wanted or self.WANTED}, not {value!r:.60}")

    @staticmethod
    def is_number(value: Any) -> bool:
        try:
            return values.as_number(value) is not None
        except ValueError:  # An ambiguous numeral is a number, which `number` will refuse.
            return True

    def number(self, value: Any) -> float:
        """Return a value as a float, which is NaN if it is missing."""
        try:
            number = values.as_number(value)
        except ValueError:
            raise self.refusal(value, "a number whose decimal mark is plain") from None
        if number is None or abs(number) > LARGEST:
            raise self.refusal(value, NumberColumn.WANTED)
        return number


@dataclass(frozen=True)
class _Numeric(Column):
    """A number or a vector, with an indicator feature for whether a row has it."""

    def _slot(self, site: Site, form: Form, place: int, **fields: Any) -> Slot:
        indicator = rows.first_id(site.number, rows.LEVEL)
        if self.late:
            return Slot(form, {}, place, given_mark=indicator, **fields)
        return Slot(form, {None: indicator}, place, marks_missing=True, **fields)

    def name_of(self, kind: int, index: int, site: Site) -> str:
        if kind == rows.LEVEL:
            return f"{self.name} is {'given' if self.late else 'missing'}"
        return self.number_name(index)

    def number_name(self, index: int) -> str:
        return str(self.name)


@dataclass(frozen=True)
class NumberColumn(_Numeric):
    """One number.

    In a dense column, a missing number becomes `fill`, or is refused if `fill` is None.
    """

    fill: float | None = None
    flag_missing: bool = False  # whether the indicator of a missing number is a dense feature
    sparse: bool = False
    # Sparse columns in a group share one prior, as a vector's numbers do. This is the index of
    # the group's first column.
    group: int | None = None

    WANTED = f"a finite number at most {LARGEST:g} in size"

    @property
    def feature_names(self) -> list[str]:
        names = [str(self.name), f"{self.name} is missing"]
        return [] if self.sparse else names[: 1 + self.flag_missing]

    def slot(self, site: Site) -> Slot:
        if self.group is not None:
            place = rows.first_id(self.group, rows.NUMBER) + site.number
            return self._slot(site, Form.NUMBER, place)
        if self.sparse:
            return self._slot(site, Form.NUMBER, rows.first_id(site.number, rows.NUMBER))
        slot = self._slot(site, Form.NUMBER, site.position, fill=self.fill)
        # `known[None]` is the indicator's place. Without it the reader calls `missing_place`,
        # which refuses the row.
        if self.fill is None:
            return slot._replace(known={})
        return slot._replace(known={None: site.position + 1}) if self.flag_missing else slot

    def takes(self, value: Any) -> bool:
        return self.is_number(value)

    def read(self, value: Any, site: Site, learn: bool) -> float | None:
        number = self.number(value)
        return None if math.isnan(number) else number


@dataclass(frozen=True)
class _Named(Column):
    """Features that have names. Those in `levels` are dense, and others are learned on sight."""

    levels: tuple[str, ...] = ()

    _KIND: ClassVar[int] = rows.LEVEL

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    def site(self, number: int, position: int, undo: UndoLog) -> Site:
        names = Vocabulary(rows.first_id(number, self._KIND), undo)
        names.fix(self.levels, position)
        return Site(number, position, names)


@dataclass(frozen=True)
class TextColumn(_Named):
    """One level of a category."""

    codes: bool = True  # whether a number is read as a level too
    instants: bool = True  # whether a datetime is read as a level too

    WANTED = "one level of a category"

    def slot(self, site: Site) -> Slot:
        return Slot(Form.LEVEL, site.names.cache, marks_missing=not self.late)

    def takes(self, value: Any) -> bool:
        # An ISO 8601 time also starts with a letter, as in T14:05.
        if isinstance(value, str) and value[:1].isalpha() and not value.startswith("T"):
            return True  # a word, which is the usual case
        if not values.is_scalar(value):
            return False
        if values.as_moment(value) is not None:
            return self.instants
        # Text that gets here may be a numeral. Without `codes`, `column_for` decides its kind.
        return self.codes or not (isinstance(value, str) or self.is_number(value))

    def levels_in(self, value: Any) -> list[Any]:
        if not values.is_scalar(value):
            raise self.refusal(value)
        return [value]

    def read(self, value: Any, site: Site, learn: bool) -> Entries:
        places = [site.names.place(level, learn, dense=True) for level in self.levels_in(value)]
        return places, [1.0] * len(places)

    def missing_place(self, site: Site, learn: bool) -> int:
        return int(site.names.place(None, learn, dense=True))


@dataclass(frozen=True)
class MomentColumn(TextColumn):
    """A datetime as two levels: its weekday and its hour, in its own time zone."""

    WANTED = "a datetime"

    def slot(self, site: Site) -> Slot:
        return super().slot(site)._replace(form=Form.PLACES)

    def takes(self, value: Any) -> bool:
        return values.as_moment(value) is not None

    def levels_in(self, value: Any) -> list[Any]:
        return values.weekday_and_hour(value) or super().levels_in(value)


@dataclass(frozen=True)
class BagColumn(Column):
    """A bag of tokens. Text is split at spaces."""

    WANTED = "text, or a list or set of strings"

    def site(self, number: int, position: int, undo: UndoLog) -> Site:
        return Site(number, position, Tokens(rows.first_id(number, rows.TOKEN)))

    def slot(self, site: Site) -> Slot:
        return Slot(Form.TOKENS, site.names.by_hash, site.names.first, length=MOST_NAMES)

    def takes(self, value: Any) -> bool:
        return True

    def read(self, value: Any, site: Site, learn: bool) -> list[str]:
        if isinstance(value, str):
            return value.split()
        if not isinstance(value, COLLECTIONS) or not all(isinstance(x, str) for x in value):
            raise self.refusal(value)
        # A set's order differs between processes, and sums would be rounded differently.
        return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)


@dataclass(frozen=True)
class VectorColumn(_Numeric):
    """A vector of `length` numbers. A `sparse` vector is centred, unless it is `mostly_zero`."""

    length: int = 0
    sparse: bool = False
    mostly_zero: bool = False

    @property
    def feature_names(self) -> list[str]:
        return [] if self.sparse else list(map(self.number_name, range(self.length)))

    def number_name(self, index: int) -> str:
        return f"x{index}" if self.name is None else f"{self.name}[{index}]"

    def slot(self, site: Site) -> Slot:
        form = Form.SPARSE_VECTOR if self.mostly_zero else Form.VECTOR
        place = self._first_id(site) if self.sparse else site.position
        return self._slot(site, form, place, length=self.length)

    def takes(self, value: Any) -> bool:
        return True

    def read(self, value: Any, site: Site, learn: bool) -> Floats | Entries | None:
        if self.sparse and self.mostly_zero and (row := SparseVector.of(value)):
            if row.length != self.length or not (np.abs(row.numbers) <= LARGEST).all():
                raise self._refusal(value)
            return np.add(row.indices, self._first_id(site), dtype=np.int64), row.numbers
        return self.numbers(value)

    def numbers(self, value: Any) -> Floats | None:
        """Return a value as a dense vector, or None if it is missing."""
        if is_missing(value) or (isinstance(value, str) and fold(value) in MISSING):
            return None
        given = value
        try:
            if isinstance(value, str):
                value = np.array(value.strip(" [](){}").replace(",", " ").split(), dtype=float)
            elif (row := SparseVector.of(value)) and row.length == self.length:
                value = row.dense()
            vector = checks.floats("it", value)
        except ValueError:
            raise self._refusal(given) from None
        vector = vector[0] if vector.shape == (1, self.length) else vector
        # The comparison is negated so that NaN is refused too.
        if vector.shape != (self.length,) or not np.abs(vector).max() <= LARGEST:
            raise self._refusal(given)
        return vector

    def _first_id(self, site: Site) -> int:
        return rows.first_id(site.number, rows.VALUE if self.mostly_zero else rows.NUMBER)

    def _refusal(self, value: Any) -> ValueError:
        return self.refusal(value, f"{self.length:,} finite numbers")


@dataclass(frozen=True)
class ValuesColumn(_Named):
    """A dict of numbers, with a feature for each key. An absent key counts as 0."""

    WANTED = "a dict of numbers"
    _KIND = rows.VALUE

    def takes(self, value: Any) -> bool:
        return isinstance(value, Mapping)

    def read(self, value: Any, site: Site, learn: bool) -> Entries:
        found = self.numbers(value)
        return [site.names.place(name, learn) for name in found], list(found.values())

    def numbers(self, value: Mapping[Any, Any]) -> dict[Any, float]:
        """Return the dict's numbers in order of name, without those that are 0 or missing."""
        found = ((name, self.number(value[name])) for name in sorted(value, key=str))
        return {name: number for name, number in found if abs(number) > 0}  # false for NaN
