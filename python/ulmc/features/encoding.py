"""Turning named values into a row of features. docs/tables.md gives the saved form."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ulmc.support import checks
from ulmc.support.checks import LARGEST, Floats

# Text that stands for a missing number, or for 0 and 1, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-", ".")
BOOLEANS = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0}

_PLAIN = {float, int, bool, np.float64}


def fold(value: Any) -> str:
    """Return the form in which two spellings of one value are equal; "" for a missing one."""
    if not isinstance(value, str):
        if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
            return ""
        if isinstance(value, float | np.floating) and float(value).is_integer():
            value = int(value)
    return unicodedata.normalize("NFKC", str(value)).strip().rstrip(".").casefold()


def fold_name(name: Any) -> str:
    """Return the form in which "User ID" and "user_id" are equal."""
    return re.sub(r"[\s_-]", "", fold(name))


def match_names(wanted: Sequence[Any], available: Iterable[Any]) -> list[Any]:
    """Return the available name for each wanted one: itself, or else its only other spelling."""
    present = dict.fromkeys(available)
    if all(name in present for name in wanted):
        return list(wanted)
    spellings: dict[str, list[Any]] = {}
    for name in present.keys() - set(wanted):
        spellings.setdefault(fold_name(name), []).append(name)
    matched = []
    for name in wanted:
        found = [name] if name in present else spellings.pop(fold_name(name), [])
        if not found:
            raise ValueError(f"there is no column {name!r} among {listing(present)}")
        if len(found) > 1:
            raise ValueError(f"column {name!r} could be any of {listing(sorted(found, key=str))}")
        matched += found
    return matched


def listing(values: Iterable[Any], most: int = 20) -> str:
    """Return the first few values, quoted, for a message."""
    shown = [f"{value!r:.60}" for value in values]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + more


@dataclass(frozen=True)
class NumberColumn:
    """A number as it is. A missing one becomes `fill`, or is refused if that is None."""

    name: checks.Label
    fill: float | None = None
    flag_missing: bool = False

    @property
    def feature_names(self) -> list[str]:
        return [str(self.name), f"{self.name} is missing"][: 1 + self.flag_missing]

    def parse(self, value: Any) -> float:
        """Return the value as a float, NaN if it is missing and may be."""
        try:
            if type(value) in _PLAIN or (not isinstance(value, str) and fold(value)):
                number = float(value)
            elif self.fill is None:
                raise ValueError
            else:
                text = fold(value)
                number = math.nan if text in MISSING else float(BOOLEANS.get(text, text))
            if abs(number) <= LARGEST or (number != number and self.fill is not None):
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        raise ValueError(
            f"feature {self.name!r} must be a finite number at most {LARGEST:g} in size, "
            f"not {value!r:.60}"
        )

    def encode(self, value: Any) -> list[Any]:
        number = self.parse(value)
        features = [number, 0.0] if number == number else [self.fill, 1.0]
        return features[: 1 + self.flag_missing]

    def encode_all(self, values: Any, out: Floats) -> None:
        if values.dtype.kind in "biuf":
            out[:, 0] = values
            irregular = np.flatnonzero(~(np.abs(out[:, 0]) <= LARGEST))
        else:
            irregular = np.arange(len(values))
        for index, value in zip(irregular.tolist(), values[irregular].tolist(), strict=True):
            try:
                out[index] = self.encode(value)
            except ValueError as error:
                raise ValueError(f"row {index}: {error}") from None


@dataclass(frozen=True)
class TextColumn:
    """One indicator for each of `levels`. Any other value sets none of them."""

    name: checks.Label
    levels: tuple[str, ...]

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {fold(level): index for index, level in enumerate(self.levels)}

    def encode(self, value: Any) -> list[Any]:
        features = [0.0] * len(self.levels)
        if (position := self.positions.get(fold(value))) is not None:
            features[position] = 1.0
        return features

    def encode_all(self, values: Any, out: Floats) -> None:
        cells = [cell if isinstance(cell, str) else fold(cell) for cell in values.tolist()]
        found = {cell: self.positions.get(fold(cell), -1) for cell in set(cells)}
        positions = np.array([found[cell] for cell in cells], dtype=np.intp)
        known = np.flatnonzero(positions >= 0)
        out[known, positions[known]] = 1.0


@dataclass(frozen=True)
class Encoding:
    """The columns that make up a context, in the order of their features.

    A strict encoding takes exactly its own names. Any other skips the columns that it does not
    use, and matches names as `match_names` does.
    """

    columns: tuple[NumberColumn | TextColumn, ...]
    strict: bool = False

    @classmethod
    def numeric(cls, names: Iterable[Any]) -> Self:
        """Return the encoding that takes exactly these names, each with a finite number."""
        try:
            columns = tuple(NumberColumn(checks.label(name)) for name in names)
        except TypeError:
            raise TypeError("a feature's name must be a str or an int") from None
        refuse_repeats([column.name for column in columns])
        return cls(columns, strict=True)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        columns = tuple(
            TextColumn(column["name"], tuple(column["levels"]))
            if "levels" in column
            else NumberColumn(**column)
            for column in saved["columns"]
        )
        return cls(columns, saved["strict"])

    def to_json(self) -> dict[str, Any]:
        return {"strict": self.strict, "columns": [asdict(column) for column in self.columns]}

    @cached_property
    def names(self) -> tuple[checks.Label, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.feature_names)

    @property
    def width(self) -> int:
        return len(self.feature_names)

    def row(self, context: Any) -> Floats:
        """Return the features of a mapping or a pandas Series."""
        if not isinstance(context, Mapping):
            refuse_repeats(list(context.keys()))
            context = dict(context.items())
        if self.strict and len(context) == len(self.names):
            # The usual call, without a Python function call for each feature.
            values: list[Any] = [context.get(name) for name in self.names]
            with suppress(OverflowError):
                if set(map(type, values)) <= _PLAIN and math.hypot(*values) <= LARGEST:
                    return np.array(values, dtype=np.float64)
        features: list[float] = []
        for column, key in zip(self.columns, self._keys(context), strict=True):
            features += column.encode(context[key])
        return np.array(features, dtype=np.float64)

    def rows(self, contexts: Any) -> Floats:
        """Return the features of a pandas or polars data frame, or of a sequence of mappings."""
        checks.fits_in_memory("the encoded contexts", 8.0 * len(contexts) * self.width)
        out = np.zeros((len(contexts), self.width))
        if hasattr(contexts, "columns"):
            refuse_repeats(list(contexts.columns))
            start = 0
            for column, key in zip(self.columns, self._keys(contexts.columns), strict=True):
                stop = start + len(column.feature_names)
                column.encode_all(np.asarray(contexts[key]), out[:, start:stop])
                start = stop
            return out
        for index, context in enumerate(contexts):
            if not hasattr(context, "keys"):
                raise TypeError(f"row {index}: expected features by name, not {context!r:.60}")
            try:
                out[index] = self.row(context)
            except ValueError as error:
                raise ValueError(f"row {index}: {error}") from None
        return out

    def _keys(self, available: Iterable[Any]) -> Sequence[Any]:
        if not self.strict:
            return match_names(self.names, available)
        given, own = set(available), set(self.names)
        if given != own:
            faults = {"lacks": own - given, "has unknown": given - own}
            found = (
                f"{fault} features {listing(sorted(names, key=str))}"
                for fault, names in faults.items()
                if names
            )
            raise ValueError(f"the context {' and '.join(found)}")
        return self.names


def refuse_repeats(names: list[Any]) -> None:
    """Refuse a name that two columns share."""
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two columns are named {repeated!r}")
