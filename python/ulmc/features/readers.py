"""Writing a column's values into rows: one value at a time, or a batch of them at once."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from ulmc.features import rows
from ulmc.features.columns import (
    PLAIN,
    BagColumn,
    Column,
    NumberColumn,
    TextColumn,
    ValuesColumn,
    VectorColumn,
)
from ulmc.features.rows import Entries, Part
from ulmc.features.spelling import level_key
from ulmc.features.tokens import Tokens
from ulmc.features.vocabulary import Ledger, Vocabulary
from ulmc.support import checks
from ulmc.support.checks import LARGEST, Floats
from ulmc.support.errors import BadInput

T = TypeVar("T")


class Reader:
    """A column, its place in the row, and its vocabulary. This base class reads an open column."""

    _KIND = rows.LEVEL

    def __init__(self, column: Any, index: int, position: int, ledger: Ledger) -> None:
        self.column, self.index, self.position = column, index, position
        self.vocabulary = Vocabulary(rows.first_id(index, self._KIND), ledger)
        self.learned: Vocabulary | Tokens = self.vocabulary

    def write(self, value: Any, dense: Floats, parts: list[Entries], learn: bool) -> None:
        pass

    def write_all(self, values: Any, dense: Floats, learn: bool) -> list[Part]:
        return []

    def name_of(self, kind: int, index: int) -> str:
        return f"{self.column.name}={self.learned.name(index)}"


class Levels(Reader):
    def __init__(self, column: TextColumn, index: int, position: int, ledger: Ledger) -> None:
        super().__init__(column, index, position, ledger)
        self.vocabulary.fix(column.levels, position)

    def write(self, value: Any, dense: Floats, parts: list[Entries], learn: bool) -> None:
        place = self.vocabulary.place(self.column.check(value), learn, dense=True)
        if place < rows.SPARSE:
            dense[place] = 1.0
        else:
            parts.append(([place], [1.0]))

    def write_all(self, values: Any, dense: Floats, learn: bool) -> list[Part]:
        values = list(values)
        if not set(map(type, values)) <= {str, int}:
            _each(self.column.check, values)
            # Equal values of one type are one level, whose key is then worked out once.
            values = (
                list(map(cache(level_key), values)) if len({*map(type, values)}) == 1 else values
            )
        places = np.fromiter(self.vocabulary.places(values, learn, dense=True), np.int64)
        near, far = np.flatnonzero(places < rows.SPARSE), np.flatnonzero(places >= rows.SPARSE)
        dense[near, places[near]] = 1.0
        return [(far, places[far], np.ones(len(far)))]


class Named(Reader):
    """A column whose values are all sparse entries."""

    def entries(self, value: Any, learn: bool) -> Entries:
        raise NotImplementedError

    def write(self, value: Any, dense: Floats, parts: list[Entries], learn: bool) -> None:
        if len((found := self.entries(value, learn))[0]):
            parts.append(found)

    def write_all(self, values: Any, dense: Floats, learn: bool) -> list[Part]:
        ids, numbers = zip(*_each(lambda value: self.entries(value, learn), values), strict=True)
        owners = np.repeat(np.arange(len(ids)), list(map(len, ids)))
        return [
            (owners, np.concatenate(ids, dtype=np.int64, casting="unsafe"), np.concatenate(numbers))
        ]


class Bags(Named):
    def __init__(self, column: BagColumn, index: int, position: int, ledger: Ledger) -> None:
        super().__init__(column, index, position, ledger)
        self.learned = self._tokens = Tokens(rows.first_id(index, rows.TOKEN), ledger)

    def entries(self, value: Any, learn: bool) -> Entries:
        try:
            return self._tokens.entries(self.column.tokens(value), learn)
        except TypeError:
            raise self.column.refusal("text, or a list or set of strings", value) from None


class Values(Named):
    _KIND = rows.VALUE

    def entries(self, value: Any, learn: bool) -> tuple[list[int], list[float]]:
        found = self.column.values(value)
        return self.vocabulary.places(found, learn), list(found.values())


class Numeric(Reader):
    """A column of numbers, in which a missing value sets a sparse feature of its own."""

    def __init__(self, column: Any, index: int, position: int, ledger: Ledger) -> None:
        super().__init__(column, index, position, ledger)
        self._flag = rows.first_id(index, rows.LEVEL)
        self._skips_zeros = getattr(column, "mostly_zero", False)
        self.first = rows.first_id(index, rows.VALUE if self._skips_zeros else rows.NUMBER)
        if (group := getattr(column, "group", None)) is not None:
            self.first = rows.first_id(group, rows.NUMBER) + index

    def _flags(self, missing: Any) -> Part:
        return missing, np.full(len(missing), self._flag), np.ones(len(missing))

    def name_of(self, kind: int, index: int) -> str:
        if kind == rows.LEVEL:
            return f"{self.column.name} is missing"
        is_vector = isinstance(self.column, VectorColumn)
        return str(self.column.name_of(index) if is_vector else self.column.name)


class Numbers(Numeric):
    def write(self, value: Any, dense: Floats, parts: list[Entries], learn: bool) -> None:
        column, number = self.column, self.column.number(value)
        if math.isnan(number):
            number = self._fill()
            if column.flag_missing:
                dense[self.position + 1] = 1.0
            else:
                parts.append(([self._flag], [1.0]))
        dense[self.position] = number

    def write_all(self, values: Any, dense: Floats, learn: bool) -> list[Part]:
        numbers = numbers_of(self.column, values)
        missing = np.flatnonzero(np.isnan(numbers))
        dense[:, self.position] = numbers
        if len(missing):
            dense[missing, self.position] = self._fill()
        if not self.column.flag_missing:
            return [self._flags(missing)]
        dense[missing, self.position + 1] = 1.0
        return []

    def _fill(self) -> float:
        if self.column.fill is None:
            raise ValueError(
                f"feature {self.column.name!r} is missing, which this policy cannot take"
            )
        return float(self.column.fill)


class Vectors(Numeric):
    """Also reads a number that is sparse, as a vector of one."""

    def __init__(self, column: Any, index: int, position: int, ledger: Ledger) -> None:
        super().__init__(column, index, position, ledger)
        self._length = getattr(column, "length", 1)
        self._dense = slice(position, position + len(column.feature_names))
        self._ids = None if self._skips_zeros else self.first + np.arange(self._length)

    def write(self, value: Any, dense: Floats, parts: list[Entries], learn: bool) -> None:
        if self.column.sparse and self._is_sparse_row(value):
            if not value.has_canonical_format:
                (value := value.copy()).sum_duplicates()
            if len(value.data):
                parts.append((np.add(value.indices, self.first, dtype=np.int64), value.data))
        elif (vector := self._numbers(value)) is None:
            parts.append(([self._flag], [1.0]))
        elif not self.column.sparse:
            dense[self._dense] = vector
        elif self._ids is not None:
            parts.append((self._ids, vector))
        elif len(kept := np.flatnonzero(vector)):
            parts.append((kept + self.first, vector[kept]))

    def write_all(self, values: Any, dense: Floats, learn: bool) -> list[Part]:
        present = np.arange(len(dense))
        if hasattr(values, "tocsr") and self._skips_zeros:
            matrix = values.tocsr(copy=True)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
            ids = np.add(matrix.indices, self.first, dtype=np.int64)
            return [
                (present.repeat(np.diff(matrix.indptr)), ids, checks.floats("a row", matrix.data))
            ]
        if getattr(values, "ndim", 1) == 2:
            matrix = checks.finite("the rows", dense_of(values), ndim=2)
        else:
            found = _each(self._numbers, values)
            present = np.flatnonzero([vector is not None for vector in found])
            matrix = np.array([found[row] for row in present]).reshape(-1, self._length)
        flags = self._flags(np.setdiff1d(np.arange(len(dense)), present))
        if not self.column.sparse:
            dense[present, self._dense] = matrix
            return [flags]
        owners, kept = np.nonzero(matrix if self._skips_zeros else matrix == matrix)
        return [flags, (present[owners], kept + self.first, matrix[owners, kept])]

    def _numbers(self, value: Any) -> Floats | None:
        if isinstance(self.column, VectorColumn):
            return self.column.numbers(value)
        return None if math.isnan(number := self.column.number(value)) else np.array([number])

    def _is_sparse_row(self, value: Any) -> bool:
        if getattr(value, "format", None) != "csr" or not self._skips_zeros:
            return False
        return value.dtype.kind in "biuf" and value.shape in ((1, self._length), (self._length,))


_READERS = {TextColumn: Levels, BagColumn: Bags, ValuesColumn: Values, VectorColumn: Vectors}


def reader_for(column: Column, index: int, position: int, ledger: Ledger) -> Reader:
    if isinstance(column, NumberColumn):
        return (Vectors if column.sparse else Numbers)(column, index, position, ledger)
    kind: type[Reader] = _READERS.get(type(column), Reader)
    return kind(column, index, position, ledger)


def dense_of(rows: Any) -> Any:
    """Return a SciPy sparse matrix as an array, and anything else as it is."""
    if not hasattr(rows, "toarray"):
        return rows
    checks.fits_in_memory("the rows", 8.0 * math.prod(rows.shape))
    return rows.toarray()


def numbers_of(column: Column, values: Any) -> Floats:
    if isinstance(values, np.ndarray) or set(map(type, values)) <= PLAIN:
        try:
            numbers = np.asarray(values, dtype=np.float64)
            if not (np.abs(numbers) > LARGEST).any():
                return numbers
        except OverflowError:
            pass
    return np.array(_each(column.number, values), dtype=np.float64)


def _each(read: Callable[[Any], T], values: Sequence[Any]) -> list[T]:
    found: list[T] = []
    try:
        found.extend(map(read, values))
    except ValueError as error:
        raise BadInput(str(error), len(found)) from None
    return found
