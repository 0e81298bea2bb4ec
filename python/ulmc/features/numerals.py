"""Reading numbers from pyarrow arrays of text, with either decimal mark."""

from collections.abc import Iterable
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


def decimal_mark(columns: Iterable[Any]) -> str | None:
    """Return the decimal mark, if the cells that can be read in only one way agree on it."""
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
    cells = _tidy(cells.unique())
    point, comma = (_is_numeral(cells, mark).to_numpy(zero_copy_only=False) for mark in ".,")
    has_points, has_commas = (point & ~comma).any(), (comma & ~point).any()
    return None if has_points == has_commas else "." if has_points else ","


def parse(cells: Any, mark: str | None) -> tuple[Floats, bool]:
    """Return the numbers, NaN for the other cells, and whether a comma was left ambiguous.

    The decimal mark is the one that makes more of the cells numbers, or else `mark`.
    """
    cells = pc.if_else(is_missing(cells), None, cells)
    # Nearly every column of numbers is plain enough for a cast, which is many times faster.
    with suppress(pa.ArrowInvalid):
        if mark != ",":
            return _floats(cells), False
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return _floats(pc.replace_substring(cells, ",", ".")), False

    distinct = cells.unique()
    tidy = _tidy(distinct)
    point, comma = (_read(tidy, candidate) for candidate in ".,")
    lead = np.isfinite(comma).sum() - np.isfinite(point).sum()
    values = comma if lead > 0 or (lead == 0 and mark == ",") else point
    has_comma = pc.fill_null(pc.match_substring(tidy, ","), False).to_numpy(zero_copy_only=False)
    ambiguous = lead == 0 and mark is None and (has_comma & np.isfinite(point + comma)).any()
    return values[pc.index_in(cells, distinct).to_numpy()], bool(ambiguous)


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
def read_one(text: str) -> float:
    """Return what a table would make of this cell: NaN if it is missing, or else ValueError."""
    cell = pa.chunked_array([[text.strip()]], pa.string())
    (number,), ambiguous = parse(cell, None)
    if ambiguous or (np.isnan(number) and not is_missing(cell)[0].as_py()):
        raise ValueError(text)
    return float(number)
