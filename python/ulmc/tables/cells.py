"""What a column's cells hold. features/kinds.py says which kind of feature that makes."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ulmc.features.columns import Column, MomentColumn, TextColumn
from ulmc.features.kinds import column_for
from ulmc.features.values import as_moment
from ulmc.tables import lists
from ulmc.tables.notices import logger
from ulmc.tables.table import Table, present

_SAMPLE_ROWS = 1000


def kind_of(table: Table, name: str, closed: bool = False) -> Column:
    """Return the column that a typical cell calls for, with no levels or fill yet.

    A `closed` encoding cannot hold words beside numbers.
    """
    if (found := lists.kind_of(table, name)) is not None:
        return found
    if pa.types.is_dictionary(table.columns[name].type):
        return TextColumn(name)
    if holds_numbers(table, name) and not (closed and _are_many(table, name)):
        numbers = table.parse(name)[0]
        has_fraction = (np.floor(numbers) < numbers).any()
        return column_for(name, 0.5 if has_fraction else 1)
    if _holds_moments(table, name):
        return MomentColumn(name)
    if pa.types.is_temporal(table.columns[name].type):
        return TextColumn(name)
    values, stray = table.parse(name)
    numerals = len(present(values))
    if numerals > stray.sum():
        logger.warning(f"{table.describe(name, stray)}: reading the whole column as text")
    return TextColumn(name, codes=numerals > 0)


def holds_numbers(table: Table, name: str) -> bool:
    """Return whether a column is numbers, apart perhaps from words or from a few mistakes."""
    kind = table.columns[name].type
    if pa.types.is_dictionary(kind) or pa.types.is_temporal(kind):
        return False
    values, stray = table.parse(name)
    if not stray.any():
        return True
    numbers = present(values)
    if len(numbers) <= stray.sum() and not table.holds_typed_numbers(name):
        return False
    # Yes, no and maybe are levels, not two numbers and a word. So are postcodes like 1234 and N1.
    are_codes = _are_many(table, name) and _have_digits(table, name)
    return len(np.unique(numbers)) > 2 and not are_codes


def has_words(table: Table, name: str) -> bool:
    """Return whether a column of numbers has other cells that are meant, such as "unknown".

    A few are typing errors instead, if one of them has a digit or occurs only once.
    """
    stray = table.parse(name)[1]
    if not stray.any() or _are_many(table, name):
        return bool(stray.any())
    counts = pd.Series(table.text(name).filter(stray).to_numpy()).value_counts()
    return bool(counts.min() > 1) and not _have_digits(table, name)


def _are_many(table: Table, name: str) -> bool:
    """Return whether the cells that are no numbers are over two, and over a tenth as many."""
    values, stray = table.parse(name)
    return bool(stray.sum() > max(2, len(present(values)) / 10))


def _have_digits(table: Table, name: str) -> bool:
    others = table.text(name).filter(table.parse(name)[1])
    return bool(pc.any(pc.match_substring_regex(others, r"\d")).as_py())


def _holds_moments(table: Table, name: str) -> bool:
    kinds: Counter[type] = Counter()
    for cell in table.columns[name].drop_null()[:_SAMPLE_ROWS].to_pylist():
        # In a text file, what spells a date is one.
        value = (as_moment(cell) or cell) if table.is_text else cell
        with suppress(ValueError):
            kinds[type(column_for(name, value))] += value != ""
    return 2 * kinds[MomentColumn] > kinds.total()
