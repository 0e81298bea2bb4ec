"""What a raw value holds, in whichever type it comes: a number, a moment, or a sparse vector."""

import datetime
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from ulmc.features.spelling import BOOLEANS, MISSING, fold, is_missing
from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.times import from_iso

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)

_CODE = re.compile(r"\s*-?[0-9]+(\.[0-9]+)?\s*")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:.*)?")
_ISO_TIME = re.compile(r"T[0-9]{2}:[0-9]{2}.*")  # without the T, it may be a duration
# Text with a letter other than the e of an exponent is no numeral.
_LETTER = re.compile(r"[^\W\d_e]")


def is_scalar(value: Any) -> bool:
    if isinstance(value, str):
        return True
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return not (isinstance(value, (*COLLECTIONS, Mapping)) or hasattr(value, "tocsr"))


def is_code(value: object) -> bool:
    """Return whether a value is a numeral that comes as text, such as "41"."""
    return isinstance(value, str) and bool(_CODE.fullmatch(value))


def is_number(value: object) -> bool:
    try:
        return as_number(value) is not None
    except ValueError:  # An ambiguous numeral is a number, which its column will refuse.
        return True


def as_number(value: Any) -> float | None:
    """Return a value as a float: NaN if it is missing, and None if it is not a number.

    Text is read as a table's cell is. A numeral that could mean two numbers raises ValueError.
    """
    if isinstance(value, str):
        return _number_from_text(value)
    if is_missing(value):
        return math.nan
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None
    if isinstance(value, numbers.Real | Decimal | np.bool_) or getattr(value, "ndim", 1) == 0:
        try:
            return None if np.iscomplexobj(value) else float(value)
        except OverflowError:
            return math.inf
        except (ValueError, TypeError):
            return None
    return None


def _number_from_text(text: str) -> float | None:
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return float(text)
    word = text.strip().lower()
    if word in MISSING or word in BOOLEANS:
        return BOOLEANS.get(word, math.nan)
    if _LETTER.search(fold(word)):
        return None
    # This import loads pyarrow, which the cases above do not need.
    from ulmc.features.numerals import read_one

    return read_one(text)


def as_moment(value: Any) -> datetime.date | datetime.time | None:
    """Return the date, datetime or time that a value is, or that ISO 8601 text spells."""
    if type(value) is datetime.datetime:
        return value
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]").item()
    elif isinstance(value, str):
        text = value.strip()
        try:
            if found := _ISO_DATE.fullmatch(text):
                return from_iso(text) if found[1] else from_iso(text).date()
            if _ISO_TIME.fullmatch(text):
                return from_iso(f"2000-01-01{text}").timetz()
        except ValueError:
            return None
    is_moment = isinstance(value, datetime.date | datetime.time) and not is_missing(value)
    return value if is_moment else None


@dataclass(frozen=True, eq=False)
class SparseVector:
    """The non-zeros of a row. SciPy's own rows take far longer to make."""

    indices: Any
    numbers: Floats
    length: int

    @classmethod
    def of(cls, value: Any) -> "SparseVector | None":
        """Return a value as a SparseVector, or None if it is not a single sparse row."""
        if isinstance(value, SparseVector):
            return value
        if not hasattr(value, "tocsr") or value.shape[:-1] not in ((), (1,)):
            return None
        return next(cls.each_row(value if value.ndim == 2 else value.reshape(1, -1)))

    @classmethod
    def each_row(cls, matrix: Any) -> Iterator["SparseVector"]:
        matrix = matrix.tocsr()
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        data = checks.floats("a sparse row", matrix.data)
        for start, end in pairwise(matrix.indptr.tolist()):
            yield cls(matrix.indices[start:end], data[start:end], matrix.shape[1])

    def dense(self) -> Floats:
        vector = np.zeros(self.length)
        vector[self.indices] = self.numbers
        return vector
