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

# The thousands separators that can go with each decimal mark.
_THOUSANDS = {".": "[, '’]", ",": "[. '’]"}
_CURRENCY = "[$€£¥₹]"
# A point or a comma that cannot be a thousands separator, given the digits around it.
_CLEAR_DECIMAL_MARK = r"[.,](\d{0,2}|\d{4,}|\d*[eE].*)$|(^[+-]?0?|\d{4})[.,]"
# A number as a program prints it, or an empty cell.
_PLAIN = r"^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]\d+)?)?$"
# Text can be rewritten as a numeral only if it is made of these parts.
_MAYBE_NUMERAL = rf"^([-+−.,'’ ()%e\d]|{_CURRENCY}|{'|'.join(BOOLEANS)})*$"
_REWRITES = [
    ("−", "-"),  # the Unicode minus sign
    (rf"^([(-]?){_CURRENCY} ?| ?{_CURRENCY}$", r"\1"),  # $5 and 5 € are 5
    (r"^\((.+)\)$|^(.+)-$", r"-\1\2"),  # (5) and 5- are -5
    (" ?%$", "e-2"),
    *((f"^{word}$", f"{value:g}") for word, value in BOOLEANS.items()),
]


def is_missing(cells: Any) -> Any:
    """Return which cells stand for a missing number."""
    return pc.is_in(pc.ascii_lower(cells), pa.array(MISSING))


def decimal_mark(cells: Any) -> str | None:
    """Return the decimal mark of a column that is plainly numbers, if it shows one.

    A few cells like 3,7 could be text or typing errors, so they are not enough.
    """
    rows = len(cells)
    cells = _normalized(cells.filter(pc.invert(is_missing(cells))).combine_chunks())
    point, comma = (_is_numeral(cells, mark).to_numpy(zero_copy_only=False) for mark in ".,")
    for mark, fits_mark, fits_other in ((".", point, comma), (",", comma, point)):
        if fits_mark.all() and _is_enough_evidence(cells.filter(~fits_other), rows):
            return mark
    return None


def are_plain_decimals(cells: Any) -> bool:
    """Return whether the cells plainly have decimal points, and none is a code like 008.45."""
    return bool(pc.all(pc.match_substring_regex(cells, _PLAIN)).as_py()) and _is_enough_evidence(
        cells.filter(pc.match_substring_regex(cells, _CLEAR_DECIMAL_MARK)), len(cells)
    )


def plain_numbers(cells: Any) -> Floats | None:
    """Return the numbers if every cell is a plain one or empty."""
    with suppress(pa.ArrowInvalid):
        return _cast(pa.chunked_array([cells]), lambda part: pc.equal(part, ""))
    return None


def parse(cells: Any) -> tuple[Floats, Floats | None]:
    """Return the cells' numbers, with NaN for other cells, and a second reading or None.

    The decimal mark is the one that makes more of the distinct cells numbers. If the marks tie and
    disagree, as in 1.234, the first reading takes a decimal point and the second a decimal comma.
    """
    # Nearly every column of numbers is plain enough for a cast, which is many times faster.
    with suppress(pa.ArrowInvalid):
        # This call is only to raise early, since a whole column of text is slow to fail.
        _cast(pc.replace_substring(cells[:100], ",", "."))
        has_commas = _has(cells[:1000], ",") and not _has(cells, "[.]")
        values = _cast(pc.replace_substring(cells, ",", ".") if has_commas else cells)
        if _has(cells, _CLEAR_DECIMAL_MARK) or not _has(cells, "[.,]"):
            return values, None

    distinct = cells.unique()
    normalized = _normalized(distinct)
    indices = pc.index_in(cells, distinct).to_numpy()
    point, comma = (_read(normalized, mark) for mark in ".,")
    comma_lead = np.isfinite(comma).sum() - np.isfinite(point).sum()
    is_tied = comma_lead == 0 and (np.abs(point - comma) > 0).any()  # NaN is no disagreement.
    better = comma if comma_lead > 0 else point
    return better[indices], comma[indices] if is_tied else None


def _is_enough_evidence(shown: Any, rows: int) -> bool:
    """Return whether the cells that show a mark have three distinct values or half of the rows."""
    return len(shown.unique()) > 2 or 2 * len(shown) >= rows > 0


def _has(cells: Any, pattern: str) -> bool:
    return any(pc.any(pc.match_substring_regex(part, pattern)).as_py() for part in cells.chunks)


def _cast(cells: Any, find_gaps: Callable[[Any], Any] = is_missing) -> Floats:
    """Cast text to floats, with NaN for the gaps. Any other text raises ArrowInvalid."""

    def floats(part: Any) -> Floats:
        try:
            return _floats(part)
        except pa.ArrowInvalid:
            return _floats(pc.if_else(find_gaps(part), None, part))

    return np.concatenate([np.empty(0), *map(floats, cells.chunks)])


def _normalized(cells: Any) -> Any:
    cells = pc.ascii_lower(pc.utf8_normalize(cells, "NFKC"))
    # Amounts in two currencies are not numbers on one scale.
    symbols = pc.extract_regex(cells, f"(?P<symbol>{_CURRENCY})").drop_null().field("symbol")
    # Other text is blanked, since the rewrites are slow on a column of sentences or dates.
    cells = pc.if_else(pc.match_substring_regex(cells, _MAYBE_NUMERAL), cells, "")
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
    """Return the number that a table would make of this cell, or None.

    Text with an ambiguous comma, such as 1,234, raises ValueError.
    """
    cell = pa.chunked_array([[text.strip().encode(errors="replace")]], pa.string())
    (number,), with_comma = parse(cell)
    if with_comma is not None and "," in text:
        raise ValueError(text)
    return None if np.isnan(number) else float(number)
