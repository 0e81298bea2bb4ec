"""Telling what a column's cells stand for, so that features/kinds.py can infer its kind.

Here a "word" is any cell that is neither a number nor missing.
"""

import re
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ulmc.features import kinds, numerals
from ulmc.features.columns import BagColumn, Column, MomentColumn, TextColumn
from ulmc.features.spelling import BOOLEANS, fold
from ulmc.tables.literals import parse_literal
from ulmc.tables.notices import logger
from ulmc.tables.table import Table, present

# The fraction of a column of lists that must be of one kind. It is under 1, so that a damaged cell
# is refused later and does not change the kind of the whole column.
_LEAST_AGREEMENT = 0.9
# A list of numbers. It does not match the interval (0, 10], or the negative number (12).
_NUMBERS = re.compile(r"\[[-+.,\deE\s]+\]|\([-+.\deE\s]+, [-+.,\deE\s]+\)")


def kind_of(table: Table, name: str, dense_only: bool = False) -> Column:
    """Return the column that a typical cell calls for, with no levels or fill yet.

    Lists of no one kind get the base `Column`. If `dense_only`, words cannot go beside numbers.
    """
    if not dense_only and (barred := _barred_column(table, name)):
        return barred
    if pa.types.is_dictionary(table.columns[name].type):
        return TextColumn(name)
    cells = _sample(table, name)
    typical = kinds.kind_of(name, cells)
    if not isinstance(typical, kinds.SCALAR_KINDS) and _most_suit(typical, cells):
        return typical
    if table.holds_lists(name):
        return Column(name)
    if isinstance(typical, MomentColumn):
        return typical
    if pa.types.is_temporal(table.columns[name].type):
        return TextColumn(name)
    values, is_word = table.parse(name)
    if holds_numbers(table, name) and not (dense_only and _has_many_words(table, name)):
        # One made-up value stands for the column, since only whole numbers can be ids.
        whole = True if cells and fold(cells[0]) in BOOLEANS else 1
        return kinds.column_for(name, 0.5 if (np.floor(values) < values).any() else whole)
    count = len(present(values))
    if count > is_word.sum():
        logger.warning(f"{table.describe(name, is_word)}: reading the whole column as text")
    return TextColumn(name, codes=count > 0)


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
    if not is_word.any() or not table.has_typos or _has_many_words(table, name):
        return bool(is_word.any())
    counts = pd.Series(table.text(name).filter(is_word).to_numpy()).value_counts()
    return bool(counts.min() > 1) and not _words_have_digits(table, name)


def barred_cells(table: Table, name: str) -> Any:
    """Return the cells of a column of text that have a bar, as a|b has."""
    text = table.text(name)
    return text.filter(pc.match_substring(text, "|"))


def _barred_column(table: Table, name: str) -> BagColumn | None:
    """Return the column for lists like a|b, if these are. The first bar may be in any row."""
    if not table.holds_text(name) or table.holds_lists(name):
        return None
    first = barred_cells(table, name)[:1].to_pylist()
    if not first or holds_numbers(table, name):
        return None
    column = kinds.kind_of(name, [*_sample(table, name), *first])
    return column if isinstance(column, BagColumn) and column.is_barred else None


def _has_many_words(table: Table, name: str) -> bool:
    """Return whether there are over two words, and over a tenth as many words as numbers."""
    values, is_word = table.parse(name)
    return bool(is_word.sum() > max(2, len(present(values)) / 10))


def _words_have_digits(table: Table, name: str) -> bool:
    text = table.text(name)
    _, is_word = table.parse(name)
    return bool(pc.any(pc.match_substring_regex(text.filter(is_word), r"\d")).as_py())


def _sample(table: Table, name: str) -> Sequence[Any]:
    """Return a column's lists, or else its first cells that are not missing, as values."""
    if table.holds_lists(name):
        return list(table.values(name))
    if not table.holds_text(name):
        return list(table.columns[name].drop_null()[: kinds.SAMPLE_ROWS].to_pylist())
    parts = (part.filter(pc.invert(numerals.is_missing(part))) for part in table.text(name).chunks)
    heads = (part[: kinds.SAMPLE_ROWS].to_pylist() for part in parts)
    cells = islice(chain.from_iterable(heads), kinds.SAMPLE_ROWS)

    def value(cell: str) -> Any:
        if _NUMBERS.fullmatch(cell):  # Only its length matters here.
            return np.zeros(len(cell[1:-1].replace(",", " ").split()))
        return parse_literal(cell) if table.is_text else cell

    return list(map(value, cells))


def _most_suit(column: Column, cells: Sequence[Any]) -> bool:
    """Return whether nearly all the cells that are not empty can be read by a column."""

    def suits(cell: Any) -> bool:
        if isinstance(column, BagColumn) and isinstance(cell, str):
            return False  # A bag would split any text, but that is for `--text` to ask.
        try:
            return column.plain(cell) is not None
        except ValueError:
            return False

    filled = [cell for cell in cells if type(kinds.column_for(column.name, cell)) is not Column]
    return sum(map(suits, filled)) >= _LEAST_AGREEMENT * len(filled) > 0
