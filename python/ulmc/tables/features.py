"""Choosing a table's feature columns, with their levels. The policy makes the features."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from ulmc.features.columns import (
    BagColumn,
    Column,
    MomentColumn,
    NumberColumn,
    TextColumn,
    VectorColumn,
)
from ulmc.features.spelling import exact_key, fold, listing
from ulmc.tables.cells import has_words, kind_of
from ulmc.tables.dates import read_moments
from ulmc.tables.exclusions import FREE_TEXT, holds_dates, why_not, why_not_lists
from ulmc.tables.labels import lookalikes
from ulmc.tables.notices import counted, logger
from ulmc.tables.table import Table, objects, present

Names: TypeAlias = Sequence[str] | str | None

# Without a sparse posterior every level is a dense feature, and the cost is the width squared.
MOST_DENSE_LEVELS = 100
_MIXED = "its cells are not vectors of one length, lists of strings or dicts of numbers"


class ColumnSelection(NamedTuple):
    """The options that name feature columns."""

    features: Names = None
    ignore: Names = None
    categorical: Names = None
    text: Names = None

    @property
    def verbatim_columns(self) -> list[str]:
        """The categorical and text columns, whose cells must not be converted to numbers."""
        _, _, categorical, text = self.listed()
        return [*categorical, *text]

    def listed(self, *tables: Table) -> list[list[str]]:
        """Return a list of names for each of the four options.

        A string is split at its commas, unless it is the name of a column in one of the `tables`.
        """
        column_names = {name for table in tables for name in table.columns}
        found = []
        for names in self:
            given = [names] if isinstance(names, str) else [] if names is None else map(str, names)
            parts = ([name] if name in column_names else name.split(",") for name in given)
            found.append(list(dict.fromkeys(name for part in parts for name in part if name)))
        return found


def choose_features(
    table: Table,
    taken: Sequence[str],
    choice: ColumnSelection,
    *,
    dense_only: bool = False,
    ids: Sequence[str] = (),
) -> list[Column]:
    """Return a table's feature columns. Those in `taken` have other roles.

    An encoding that is `dense_only` holds no bags, and few levels. The columns in `ids` are not
    left out for looking like ids.
    """
    asked, ignored, as_levels, as_words = (table.find(*names) for names in choice.listed(table))
    named = dict.fromkeys(asked + as_levels + as_words)
    if conflicts := [name for name in named if name in (*taken, *ignored)]:
        raise ValueError(
            f"column {conflicts[0]!r} cannot be a feature: it is ignored, or has a role"
        )
    if conflicts := [name for name in as_words if name in as_levels]:
        raise ValueError(f"column {conflicts[0]!r} cannot be both categorical and text")
    kept = {*named, *ids}
    columns: list[Column] = []
    for name in table.columns if choice.features is None else named:
        if name in taken or name in ignored:
            continue
        if name in as_words:
            kind: Column = BagColumn(name)
        else:
            kind = TextColumn(name) if name in as_levels else kind_of(table, name, dense_only)
        if name not in kept and (why := _why_left_out(table, kind, dense_only)):
            logger.warning(f"left out column {name!r}: {why}")
        elif type(kind) is Column:
            raise ValueError(f"{table.name}: column {name!r} cannot be a feature: {_MIXED}")
        elif isinstance(kind, NumberColumn):
            columns.append(_number_column(table, name, dense_only))
        elif type(kind) is TextColumn and name not in as_levels and _spells_moments(table, name):
            columns.append(_level_column(table, MomentColumn(name), dense_only))
        elif isinstance(kind, TextColumn):
            columns.append(_level_column(table, kind, dense_only))
        else:
            columns.append(kind)
    return columns


def announce(title: str, columns: Sequence[Column]) -> None:
    """Log a short summary of the chosen columns."""
    shown = ", ".join(map(_describe, columns))
    rest = f" ... ({len(columns)} columns)"
    summary = textwrap.shorten(shown, 250, placeholder=rest, break_on_hyphens=False)
    logger.info(f"{title}: {summary or 'none'}")


def _describe(column: Column) -> str:
    if isinstance(column, TextColumn):
        return f"{column.name} ({counted(len(column.levels), 'level')})"
    if isinstance(column, VectorColumn):
        return f"{column.name} ({counted(column.length, 'number')})"
    if isinstance(column, BagColumn):
        return f"{column.name} ({'lists' if column.is_barred else 'words'})"
    return str(column.name)


def _why_left_out(table: Table, kind: Column, dense_only: bool) -> str | None:
    if kind.name in table.bookkeeping:
        return "it is a service's record of the decision"
    if type(kind) is Column:
        return _MIXED
    if isinstance(kind, NumberColumn | TextColumn):
        why = why_not(table, kind.name)
    elif isinstance(kind, BagColumn) and kind.is_barred:
        why = why_not_lists(table, kind)
    else:
        is_usable = isinstance(kind, VectorColumn) or not dense_only
        return None if is_usable else "only numbers, levels and vectors can be used here"
    if why == FREE_TEXT and not dense_only:
        return f"{why} (--text splits it into words)"
    return why and f"{why} (--features keeps it)"


def _spells_moments(table: Table, name: str) -> bool:
    """Return whether a column of text has dates that can be read, though not in ISO 8601."""
    if not table.holds_text(name) or not holds_dates(table, name):
        return False
    try:
        table.once(name, read_moments)
    except ValueError as error:
        logger.warning(f"{error}. Until then, each text is a level")
        return False
    return True


def _number_column(table: Table, name: str, dense_only: bool) -> NumberColumn:
    if dense_only or not has_words(table, name):
        # This call is only to refuse a cell that is not a number, or is too large.
        table.numbers(name, missing=True, advice=" (--categorical reads a column as text)")
    numbers, _ = table.parse(name)
    known = present(numbers)
    fill = float(np.median(known)) if known.size else 0.0
    return NumberColumn(name, fill, flag_missing=known.size < table.rows)


def _level_column(table: Table, kind: TextColumn, dense_only: bool) -> TextColumn:
    """Return a column with its levels, each in its commonest spelling."""
    name = kind.name
    if table.holds_lists(name):
        table.read(name, kind.levels_in)  # This refuses the first list, and names its row.
    if isinstance(kind, MomentColumn):
        # A word among datetimes gets a column of its own when it is read.
        moments = table.once(name, read_moments)
        cells = (cell for cell in moments if dense_only or kind.takes(cell) or not fold(cell))
        values = objects(list(chain.from_iterable(map(kind.levels_in, cells))))
    else:
        values = table.values(name)
    spellings: Counter[str] = Counter()
    # The cells are counted with their types, since True equals 1 but is another level.
    for (_, value), count in Counter(zip(map(type, values), values, strict=True)).items():
        level = kind.plain(value)
        spellings[level.strip() if isinstance(level, str) else exact_key(level)] += count
    ordered = sorted(spellings, key=lambda spelling: (-spellings[spelling], spelling))
    counts: Counter[str] = Counter()
    commonest: dict[str, str] = {}
    for spelling in ordered:
        chosen = commonest.setdefault(exact_key(spelling), spelling)
        counts[chosen] += spellings[spelling]
    if len(counts) < len(ordered):
        logger.warning(
            f"column {name!r}: reading {listing(lookalikes(ordered, exact_key))} as one level"
        )
    most = MOST_DENSE_LEVELS if dense_only else None
    if most is not None and len(counts) > most:
        logger.warning(
            f"column {name!r} has {len(counts):,} levels, which have to be dense features here: "
            f"all but the commonest {most} count as one"
        )
    return replace(kind, levels=tuple(sorted(dict(counts.most_common(most)), key=fold)))
