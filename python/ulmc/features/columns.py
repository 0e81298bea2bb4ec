"""One class for each kind of named value. docs/features.md lists the kinds.

The compiled reader (cpp/bindings/row_reader.hpp) writes a column's values where its `placement`
says. For a value in an unusual form, the column says whether it `takes` it, and makes it `plain`.
"""

import datetime
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ulmc import _core
from ulmc.features import rows, values
from ulmc.features.rows import Entries, Form, Placement, first_id
from ulmc.features.spelling import LONGEST, MISSING, fold, is_missing, level_key
from ulmc.features.values import COLLECTIONS, SparseVector
from ulmc.support import checks
from ulmc.support.checks import LARGEST, Floats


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
    ENTRY: ClassVar[int] = rows.LEVEL  # the kind of sparse entry that a learned name is

    @property
    def feature_names(self) -> list[str]:
        """The names of the dense features that the column always has."""
        return []

    def placement(self, number: int, position: int) -> Placement:
        """Say how to write the column with this index, whose dense features start at `position`."""
        return Placement(Form.NOTHING)

    def takes(self, value: object) -> bool:
        """Return whether this column should read the value, which is not a missing one."""
        try:
            self.plain(value)
        except ValueError:
            return False
        return True

    def plain(self, value: Any) -> object:
        """Return a value as the reader can write it, or None if it stands for a missing one."""
        return None

    def name_of(self, kind: int, index: int, learned: str | None) -> str:
        """Return the name of a sparse feature, given the name that it has `learned`, if any."""
        return f"{self.name}={'an unknown level' if learned is None else learned}"

    def refusal(self, value: object, wanted: str | None = None) -> ValueError:
        subject = "a row" if self.name is None else f"feature {self.name!r}"
        return ValueError(f"{subject} must be {wanted or self.WANTED}, not {value!r:.60}")

    def number(self, value: object) -> float:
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

    def _marked(self, number: int, form: Form, place: int) -> Placement:
        mark = first_id(number, rows.LEVEL)
        return Placement(form, place, marks_missing=not self.late, mark=mark)

    def name_of(self, kind: int, index: int, learned: str | None) -> str:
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

    def placement(self, number: int, position: int) -> Placement:
        if self.group is not None:
            return self._marked(number, Form.NUMBER, first_id(self.group, rows.NUMBER) + number)
        if self.sparse:
            return self._marked(number, Form.NUMBER, first_id(number, rows.NUMBER))
        dense = self._marked(number, Form.NUMBER, position)
        mark = position + 1 if self.flag_missing else dense.mark
        return dense._replace(mark=mark, fill=self.fill, required=self.fill is None)

    def takes(self, value: object) -> bool:
        return values.is_number(value)

    def plain(self, value: object) -> float | None:
        number = self.number(value)
        return None if math.isnan(number) else number


@dataclass(frozen=True)
class NamedColumn(Column):
    """Features that have names. Those in `levels` are dense, and others are learned on sight."""

    levels: tuple[str, ...] = ()
    exact: bool = field(default=True, kw_only=True)  # whether names are matched by `exact_key`

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]


@dataclass(frozen=True)
class TextColumn(NamedColumn):
    """One level of a category."""

    codes: bool = True  # whether a number is read as a level too
    instants: bool = True  # whether a datetime is read as a level too

    WANTED = "one level of a category"

    def placement(self, number: int, position: int) -> Placement:
        return Placement(Form.LEVEL, codes=self.codes, marks_missing=not self.late)

    def takes(self, value: object) -> bool:
        if not values.is_scalar(value):
            return False
        if moment := values.as_moment(value):
            # Among words, text that is only a date is a name, such as a version's.
            return self.instants or (isinstance(value, str) and type(moment) is datetime.date)
        if self.codes:
            return True
        # Whether a numeral is a number depends on the key's other columns.
        return not (values.is_code(value) if isinstance(value, str) else values.is_number(value))

    def plain(self, value: object) -> object:
        if not values.is_scalar(value):
            raise self.refusal(value)
        return value if isinstance(value, Hashable) else level_key(value)

    def levels_in(self, value: object) -> Sequence[object]:
        return [self.plain(value)]


@dataclass(frozen=True)
class MomentColumn(TextColumn):
    """A datetime as two levels: its weekday and its hour, in its own time zone."""

    WANTED = "a datetime"

    def placement(self, number: int, position: int) -> Placement:
        return Placement(Form.MOMENT, marks_missing=not self.late)

    def takes(self, value: object) -> bool:
        return values.as_moment(value) is not None

    def levels_in(self, value: object) -> Sequence[object]:
        return _core.moment_levels(values.as_moment(value)) or super().levels_in(value)


@dataclass(frozen=True)
class BagColumn(Column):
    """A bag of tokens. A token's feature is a hash of its key."""

    separators: str = " |"  # whether text is split at spaces, at bars, or at both

    WANTED = "text, or a list or set of strings"
    ENTRY = rows.TOKEN

    def placement(self, number: int, position: int) -> Placement:
        return Placement(Form.TOKENS, first_id(number, rows.TOKEN))

    @property
    def is_barred(self) -> bool:
        """Whether the values are lists like "Drama|Science Fiction", and not sentences."""
        return self.separators == "|"

    def plain(self, value: object) -> Collection[str]:
        if isinstance(value, str):
            entries = value.split("|") if "|" in self.separators else [value]
            if self.is_barred:
                return [entry.strip() for entry in entries if entry.strip()]
            return " ".join(entries).split()
        if self.is_barred and values.is_scalar(value):  # 7 is a list of one among lists like 7|12.
            return [level_key(value)]
        if not isinstance(value, COLLECTIONS) or not all(isinstance(x, str) for x in value):
            raise self.refusal(value)
        return value if isinstance(value, set | frozenset) else list(value)

    def name_of(self, kind: int, index: int, learned: str | None) -> str:
        return f"{self.name}={f'#{index:08x}' if learned is None else learned[:LONGEST]}"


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

    def placement(self, number: int, position: int) -> Placement:
        form = Form.SPARSE_VECTOR if self.mostly_zero else Form.VECTOR
        first = first_id(number, rows.VALUE if self.mostly_zero else rows.NUMBER)
        place = first if self.sparse else position
        return self._marked(number, form, place)._replace(length=self.length)

    def plain(self, value: object) -> Floats | Entries | None:
        if self.sparse and self.mostly_zero and (row := SparseVector.of(value)):
            if row.length != self.length or not (np.abs(row.numbers) <= LARGEST).all():
                raise self._refusal(value)
            return row.indices, row.numbers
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

    def _refusal(self, value: object) -> ValueError:
        return self.refusal(value, f"{self.length:,} finite numbers")


@dataclass(frozen=True)
class ValuesColumn(NamedColumn):
    """A dict of numbers, with a feature for each key. An absent key counts as 0."""

    WANTED = "a dict of numbers"
    ENTRY = rows.VALUE

    def placement(self, number: int, position: int) -> Placement:
        return Placement(Form.VALUES)

    def takes(self, value: object) -> bool:
        return isinstance(value, Mapping)

    def plain(self, value: object) -> dict[object, float]:
        if not isinstance(value, Mapping):
            raise self.refusal(value)
        return {name: self.number(number) for name, number in value.items()}
