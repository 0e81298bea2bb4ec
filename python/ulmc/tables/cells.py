"""Inferring a column's kind from its cells, by the rules of features/kinds.py.

Here a "word" is any cell that is neither a number nor missing.
"""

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
    if holds_numbers(table, name) and not (closed and _has_many_words(table, name)):
        numbers, _ = table.parse(name)
        has_fraction = (np.floor(numbers) < numbers).any()  # This is false for NaN.
        # One made-up value stands for the column, since only whole numbers can be ids.
        return column_for(name, 0.5 if has_fraction else 1)
    if _holds_moments(table, name):
        return MomentColumn(name)
    if pa.types.is_temporal(table.columns[name].type):
        return TextColumn(name)
    values, is_word = table.parse(name)
    numerals = len(present(values))
    if numerals > is_word.sum():
        logger.warning(f"{table.describe(name, is_word)}: reading the whole column as text")
    return TextColumn(name, codes=numerals > 0)


def holds_numbers(table: Table, name: str) -> bool:
    """Return whether a column is numbers, apart perhaps from words or from a few mistakes."""
    kind = table.columns[name].type
    if pa.types.is_dictionary(kind) or pa.types.is_temporal(kind):
        return False
    values, is_word = table.parse(name)
    if not is_word.any():
        return True
    numbers = present(values)
    if len(numbers) <= is_word.sum() and not table.holds_typed_numbers(name):
        return False
    # Yes, no and maybe are levels, not two numbers and a word. So are postcodes like 1234 and N1.
    are_codes = _has_many_words(table, name) and _words_have_digits(table, name)
    return len(np.unique(numbers)) > 2 and not are_codes


def has_words(table: Table, name: str) -> bool:
    """Return whether a column of numbers also has deliberate words, such as "unknown".

    If the words are few, and one has a digit or occurs only once, they count as typing errors.
    """
    _, is_word = table.parse(name)
    if not is_word.any() or _has_many_words(table, name):
        return bool(is_word.any())
    counts = pd.Series(table.text(name).filter(is_word).to_numpy()).value_counts()
    return bool(counts.min() > 1) and not _words_have_digits(table, name)


def _has_many_words(table: Table, name: str) -> bool:
    """Return whether there are over two words, and over a tenth as many words as numbers."""
    values, is_word = table.parse(name)
    return bool(is_word.sum() > max(2, len(present(values)) / 10))


def _words_have_digits(table: Table, name: str) -> bool:
    text = table.text(name)
    _, is_word = table.parse(name)
    return bool(pc.any(pc.match_substring_regex(text.filter(is_word), r"\d")).as_py())


def _holds_moments(table: Table, name: str) -> bool:
    """Return whether most of the first cells that are not empty are dates or times."""
    kinds: Counter[type] = Counter()
    for cell in table.columns[name].drop_null()[:_SAMPLE_ROWS].to_pylist():
        # A text file has no types, so there even a bare date counts as a moment.
        value = (as_moment(cell) or cell) if table.is_text else cell
        with suppress(ValueError):
            kinds[type(column_for(name, value))] += value != ""
    return 2 * kinds[MomentColumn] > kinds.total()
