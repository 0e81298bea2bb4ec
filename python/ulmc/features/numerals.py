"""Reading numbers from pyarrow arrays of text, with either decimal mark."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ulmc.features.spelling import BOOLEANS, MISSING
from ulmc.support.checks import Floats

_THOUSANDS = {".": "[, '’]", ",": "[. '’]"}
_CURRENCY = "[$€£¥₹]"
# A mark that cannot be grouping thousands.
_DECIMALS = r"[.,](\d{0,2}|\d{4,}|\d*[eE].*)$|(^[+-]?0?|\d{4})[.,]"
_PLAIN = r"^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]\d+)?)?$"
_REWRITES = [
    ("−", "-"),
    (rf"^([(-]?){_CURRENCY} ?| ?{_CURRENCY}$", r"\1"),
    (r"^\((.+)\)$|^(.+)-$", r"-\1\2"),
    (" ?%$", "e-2"),
    *((f"^{word}$", f"{value:g}") for word, value in BOOLEANS.items()),
]


def is_missing(cells: Any) -> Any:
    """Return which cells stand for a missing number."""
    return pc.is_in(pc.ascii_lower(cells), pa.array(MISSING))


def decimal_mark(cells: Any) -> str | None:
    """Return the decimal mark of a column that is plainly numbers, if it shows one.

    A few cells like 3,7 could be text, or a slip, so they show nothing.
    """
    rows, cells = len(cells), _tidy(cells.filter(pc.invert(is_missing(cells))).combine_chunks())
    point, comma = (_is_numeral(cells, mark).to_numpy(zero_copy_only=False) for mark in ".,")
    for mark, own, other in ((".", point, comma), (",", comma, point)):
        if own.all() and _are_enough(cells.filter(~other), rows):
            return mark
    return None


def are_plain_decimals(cells: Any) -> bool:
    """Return whether the cells plainly have decimal points, and none is a code like 008.45."""
    return bool(pc.all(pc.match_substring_regex(cells, _PLAIN)).as_py()) and _are_enough(
        cells.filter(pc.match_substring_regex(cells, _DECIMALS)), len(cells)
    )


def plain_numbers(cells: Any) -> Floats | None:
    """Return the numbers if every cell is a plain one or empty."""
    with suppress(pa.ArrowInvalid):
        return _cast(pa.chunked_array([cells]), lambda part: pc.equal(part, ""))
    return None


def parse(cells: Any) -> tuple[Floats, Floats | None]:
    """Return the numbers, with NaN for the other cells, by the mark that makes more of them.

    If the marks tie and disagree, as in 1.234, return the reading by a point and that by a comma.
    """
    # Nearly every column of numbers is plain enough for a cast, which is many times faster.
    with suppress(pa.ArrowInvalid):
        _cast(pc.replace_substring(cells[:100], ",", "."))  # a whole column of text fails slowly
        has_commas = _has(cells[:1000], ",") and not _has(cells, "[.]")
        values = _cast(pc.replace_substring(cells, ",", ".") if has_commas else cells)
        if _has(cells, _DECIMALS) or not _has(cells, "[.,]"):
            return values, None

    distinct = cells.unique()
    tidy, at = _tidy(distinct), pc.index_in(cells, distinct).to_numpy()
    point, comma = (_read(tidy, mark) for mark in ".,")
    lead = np.isfinite(comma).sum() - np.isfinite(point).sum()
    is_tied = lead == 0 and (np.abs(point - comma) > 0).any()
    return (comma if lead > 0 else point)[at], comma[at] if is_tied else None


def _are_enough(shown: Any, rows: int) -> bool:
    return len(shown.unique()) > 2 or 2 * len(shown) >= rows > 0


def _has(cells: Any, pattern: str) -> bool:
    return any(pc.any(pc.match_substring_regex(part, pattern)).as_py() for part in cells.chunks)


def _cast(cells: Any, are_gaps: Callable[[Any], Any] = is_missing) -> Floats:
    def floats(part: Any) -> Floats:
        try:
            return _floats(part)
        except pa.ArrowInvalid:
            return _floats(pc.if_else(are_gaps(part), None, part))

    return np.concatenate([np.empty(0), *map(floats, cells.chunks)])


def _tidy(cells: Any) -> Any:
    cells = pc.ascii_lower(pc.utf8_normalize(cells, "NFKC"))
    # Amounts in two currencies are not numbers on one scale.
    symbols = pc.extract_regex(cells, f"(?P<symbol>{_CURRENCY})").drop_null().field("symbol")
    for pattern, replacement in _REWRITES:
        if _CURRENCY not in pattern or len(symbols.unique()) == 1:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _is_numeral(cells: Any, mark: str) -> Any:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_THOUSANDS[mark]}\d{{3}})+)"
    pattern = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?$"
    return pc.match_substring_regex(cells, pattern)


def _read(cells: Any, mark: str) -> Floats:
    numerals = pc.if_else(_is_numeral(cells, mark), cells, None)
    ungrouped = pc.replace_substring_regex(numerals, _THOUSANDS[mark], "")
    return _floats(pc.replace_substring(ungrouped, mark, "."))


def _floats(cells: Any) -> Floats:
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))


@lru_cache(4096)
def read_one(text: str) -> float | None:
    """Return the number that a table would make of this cell, if any. 1,234 is a ValueError."""
    cell = pa.chunked_array([[text.strip().encode(errors="replace")]], pa.string())
    (number,), with_comma = parse(cell)
    if with_comma is not None and "," in text:
        raise ValueError(text)
    return None if np.isnan(number) else float(number)
