"""The kinds of named value. Each says what it makes of one value; docs/features.md lists them."""

import datetime
import enum
import math
import numbers
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from ulmc.features.spelling import MISSING, fold, is_missing
from ulmc.support import checks
from ulmc.support.checks import LARGEST, Floats

PLAIN = {float, int, bool, np.float64}
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_LEVELS = str, uuid.UUID, *_TIMES


@dataclass(frozen=True)
class Column:
    """A column whose kind is still open, since every value so far was missing or empty."""

    name: Any  # None for an array whose features have no names

    @property
    def feature_names(self) -> list[str]:
        """Return the names of the dense features that the column always has."""
        return []

    def refusal(self, wanted: str, value: Any) -> ValueError:
        subject = "a row" if self.name is None else f"feature {self.name!r}"
        return ValueError(f"{subject} must be {wanted}, not {value!r:.60}")

    def number(self, value: Any) -> float:
        """Return a value as a float, which is NaN if it is missing."""
        try:
            if isinstance(value, str):
                number = _read_number(value)
            elif (
                isinstance(value, numbers.Real | Decimal | np.bool_)
                or getattr(value, "ndim", 1) == 0
            ):
                number = float(value)
            else:
                number = math.nan if is_missing(value) else math.inf
            if not abs(number) > LARGEST:
                return number
        except (ValueError, TypeError, OverflowError):
            pass
        raise self.refusal(f"a finite number at most {LARGEST:g} in size", value)


@dataclass(frozen=True)
class NumberColumn(Column):
    """A number as it is. A missing one becomes `fill`, and is marked by a feature of its own."""

    fill: float | None = None
    flag_missing: bool = False  # whether that feature is dense from the start
    sparse: bool = False
    group: int | None = (
        None  # the first of many sparse columns, which share a prior as a vector does
    )

    @property
    def feature_names(self) -> list[str]:
        names = [str(self.name), f"{self.name} is missing"]
        return [] if self.sparse else names[: 1 + self.flag_missing]


@dataclass(frozen=True)
class TextColumn(Column):
    """One level of a category. `levels` have dense indicators; others are learned as they come."""

    levels: tuple[str, ...] = ()

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    def check(self, value: Any) -> Any:
        if isinstance(value, (*_COLLECTIONS, Mapping)):
            raise self.refusal("one level of a category", value)
        return value


@dataclass(frozen=True)
class BagColumn(Column):
    """A bag of tokens. Text is split at spaces."""

    def tokens(self, value: Any) -> list[Any]:
        if type(value) is list:
            return value
        if isinstance(value, str):
            return value.split()
        if isinstance(value, set | frozenset):
            # A set's order differs between processes, and sums would be rounded differently.
            return sorted(value, key=str)
        if is_missing(value):
            return []
        if not isinstance(value, _COLLECTIONS):
            raise self.refusal("text, or a list or set of strings", value)
        return value.tolist() if isinstance(value, np.ndarray) else list(value)


@dataclass(frozen=True)
class VectorColumn(Column):
    """So many numbers. Those of a `sparse` one are centred, unless it is `mostly_zero`."""

    length: int = 0
    sparse: bool = False
    mostly_zero: bool = False

    @property
    def feature_names(self) -> list[str]:
        return [] if self.sparse else list(map(self.name_of, range(self.length)))

    def name_of(self, index: int) -> str:
        return f"x{index}" if self.name is None else f"{self.name}[{index}]"

    def numbers(self, value: Any) -> Floats | None:
        if type(value) is np.ndarray and value.dtype.kind == "f" and value.shape == (self.length,):
            vector = np.ascontiguousarray(value, np.float64)
            if np.vdot(vector, vector) <= LARGEST:  # the fastest check of every number
                return vector
        if is_missing(value) or (isinstance(value, str) and fold(value) in MISSING):
            return None
        given = value
        try:
            if isinstance(value, str):
                value = np.array(value.strip(" [](){}").replace(",", " ").split(), dtype=float)
            elif hasattr(value, "toarray") and value.shape in ((1, self.length), (self.length,)):
                value = value.toarray().ravel()
            vector = checks.floats("it", value)
            vector = vector[0] if vector.shape == (1, self.length) else vector
            if vector.shape == (self.length,) and np.abs(vector).max() <= LARGEST:
                return vector
        except ValueError:
            pass
        raise self.refusal(f"{self.length:,} finite numbers", given)


@dataclass(frozen=True)
class ValuesColumn(Column):
    """Numbers by name, of which most are absent."""

    def values(self, value: Any) -> dict[Any, float]:
        if is_missing(value):
            return {}
        if not isinstance(value, Mapping):
            raise self.refusal("a dict of numbers", value)
        found = ((name, self.number(value[name])) for name in sorted(value, key=str))
        return {name: number for name, number in found if abs(number) > 0}


_KINDS = {
    "open": Column,
    "number": NumberColumn,
    "level": TextColumn,
    "bag": BagColumn,
    "vector": VectorColumn,
    "values": ValuesColumn,
}


def column_for(name: Any, value: Any) -> Column:
    """Return the kind of column that a first value calls for."""
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        value = np.asarray(value)
        value = value.ravel() if value.ndim else value[()]
    if is_missing(value) or (isinstance(value, _COLLECTIONS) and np.size(list(value)[:1]) == 0):
        return Column(name)
    if isinstance(value, _LEVELS) or (isinstance(value, enum.Enum) and not isinstance(value, int)):
        return TextColumn(name)
    if isinstance(value, Mapping):
        return ValuesColumn(name)
    if hasattr(value, "toarray"):
        return VectorColumn(name, value.shape[-1], mostly_zero=True)
    if not isinstance(value, _COLLECTIONS):
        return NumberColumn(name, Column(name).number(value))
    if isinstance(value, set | frozenset) or isinstance(value[0], str):
        return BagColumn(name)
    return VectorColumn(name, len(value))


def column_to_json(column: Column) -> dict[str, Any]:
    return {"kind": next(k for k, kind in _KINDS.items() if type(column) is kind)} | asdict(column)


def column_from_json(saved: Mapping[str, Any]) -> Column:
    fields = dict(saved)
    if "levels" in fields:
        fields["levels"] = tuple(fields["levels"])
    # Format 1 had only these two kinds, and did not name them.
    kind = fields.pop("kind", "level" if "levels" in fields else "number")
    return _KINDS[kind](**fields)


def _read_number(text: str) -> float:
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return float(text)
    from ulmc.features.numerals import read_one  # loads pyarrow, which plain numbers do not need

    return read_one(text)
