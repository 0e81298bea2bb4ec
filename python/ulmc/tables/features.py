"""Choosing a table's features, and checking a table against those chosen earlier."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from ulmc.features.encoding import Encoding, NumberColumn, TextColumn, fold, listing
from ulmc.support.checks import Floats
from ulmc.tables.notices import counted, logger
from ulmc.tables.table import Table, lookalikes

Names: TypeAlias = Sequence[str] | str | None

MAX_LEVELS = 100
# With no more distinct values than this, a column is a set of groups and cannot be an id.
_FEW = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$|^(?i:index|userid)$")
_TIME_NAME = re.compile(r"(?i:(^|[\W_])(date\w*|day|time\w*|ts|at|when))$|[a-z](At|Date|Time)$")
_PROPENSITY_NAME = re.compile(r"propensity(.?score)?|pscore|probability", re.IGNORECASE)
_TIME_TEXT = re.compile(
    r"""( \d{4}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.](19|20)\d\d | \d\d?/\d\d?/\d\d
        | (\w{3},\ )? \d\d?[- ][a-z]{3,9}[- ]\d{2,4} | [a-z]{3,9}\ \d\d?,?\ \d{4}
        | \d\d?:\d\d:\d\d(\.\d+)? ) ([t ,].*)?""",
    re.IGNORECASE | re.VERBOSE,
)
# The years 1990 to 2070: in seconds down to nanoseconds; as spreadsheets count days, as 20240131
# and as 20240131235959.
_UNIX_TIMES = [(6.3e8 * unit, 3.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
_OTHER_DATES = [(32_800, 62_200), (1990e4, 2071e4), (1990e10, 2071e10)]
_WITH_UNIT = re.compile(r"-?[\d.,]+ ?[^\d.,]{1,8}|[^\w.,]-?[\d.,]+")


def choose_features(
    table: Table, taken: Sequence[str], features: Names, ignore: Names, categorical: Names
) -> Encoding:
    """Return the encoding of a table's features. The columns in `taken` have other roles."""
    asked, ignored, as_text = (_find(table, names) for names in (features, ignore, categorical))
    if both := [name for name in asked + as_text if name in (*taken, *ignored)]:
        raise ValueError(f"column {both[0]!r} cannot be a feature: it is ignored, or has a role")
    names = table.columns if features is None else dict.fromkeys(asked + as_text)
    columns: list[NumberColumn | TextColumn] = []
    for name in names:
        if name in taken or name in ignored:
            continue
        is_text = name in as_text or not _holds_numbers(table, name)
        if features is None and name not in as_text and (why := _why_not(table, name, is_text)):
            logger.warning(f"left out column {name!r}: {why} (--features keeps it)")
        elif is_text or _ID_NAME.search(name):
            columns.append(_text_column(table, name))
        else:
            columns.append(_number_column(table, name))
    shown = [
        f"{c.name} ({counted(len(c.levels), 'level')})" if isinstance(c, TextColumn) else c.name
        for c in columns
    ]
    rest = f" ... ({len(columns)} columns)"
    summary = textwrap.shorten(
        ", ".join(map(str, shown)), 250, placeholder=rest, break_on_hyphens=False
    )
    logger.info(f"features: {summary or 'none'}")
    return Encoding(tuple(columns))


def feature_frame(table: Table, encoding: Encoding) -> Any:
    """Return the columns that `encoding` uses as a data frame that it is sure to accept."""
    frame: dict[Any, Any] = {}
    for column, name in zip(encoding.columns, table.find(*encoding.names), strict=True):
        if isinstance(column, TextColumn):
            frame[column.name] = cells = table.categories(name)
            unknown = np.array([fold(level) not in column.positions for level in cells.categories])
            # At the cap, rare levels are expected, and were announced when it was reached.
            odd = unknown[cells.codes] & (len(column.levels) < MAX_LEVELS)
            treatment = "the policy has no such level, so it counts as none of them"
        else:
            frame[column.name] = values = table.numbers(name, missing=column.fill is not None)
            odd = np.isnan(values)
            treatment = f"using the median, {column.fill or 0:g}"
        if odd.any():
            logger.warning(f"{table.describe(name, odd)}: {treatment}")
    return pd.DataFrame(frame, index=range(table.rows), copy=False)


def _find(table: Table, names: Names) -> list[str]:
    """Return the columns that an option names, perhaps several to a string with commas."""
    listed = [names] if isinstance(names, str) else [] if names is None else map(str, names)
    parts = ([name] if name in table.columns else name.split(",") for name in listed)
    return table.find(*dict.fromkeys(name for part in parts for name in part if name))


def _holds_numbers(table: Table, name: str) -> bool:
    """Return whether a column is numbers, apart perhaps from a few mistakes."""
    kind = table.columns[name].type
    if pa.types.is_dictionary(kind) or pa.types.is_temporal(kind):
        return False
    values, stray = table.parse(name)
    numbers, strays = np.count_nonzero(~np.isnan(values)), np.count_nonzero(stray)
    if not strays:
        return True
    # Yes, no and maybe are levels, not two numbers and a mistake.
    if strays < numbers and strays <= max(2, numbers / 10) and len(np.unique(values[~stray])) > 2:
        return True
    if numbers > strays:
        logger.warning(f"{table.describe(name, stray)}: reading the whole column as text")
    return False


def _why_not(table: Table, name: str, is_text: bool) -> str | None:
    """Return why a column is unlikely to be meant as a feature, if it is."""
    if _PROPENSITY_NAME.fullmatch(name):
        return "it looks like a propensity"
    if pa.types.is_temporal(table.columns[name].type):
        return "it is a timestamp or a duration"
    if is_text:
        cells = table.categories(name)
        return _why_not_text(name, cells.categories.difference([""]), int((cells != "").sum()))
    values = table.parse(name)[0]
    return _why_not_numbers(name, values[~np.isnan(values)])


def _why_not_text(name: str, distinct: Any, filled: int) -> str | None:
    if not filled:
        return "it is empty"
    if all(map(_TIME_TEXT.fullmatch, distinct[:1000])):
        return "it looks like a timestamp"
    if len(distinct) > _FEW and all(map(_WITH_UNIT.fullmatch, distinct)):
        return f"it holds numbers with units, such as {distinct[0]!r}; remove the units"
    most = (min if _ID_NAME.search(name) else max)(_FEW, filled / 2)
    return "it looks like an id" if len(distinct) > most or len(distinct) == filled >= 10 else None


def _why_not_numbers(name: str, values: Floats) -> str | None:
    if not values.size:
        return "it is empty"
    low, high = values.min(), values.max()
    in_order = bool(low < high and (values[:-1] <= values[1:]).all())
    times = _UNIX_TIMES if in_order else []
    if _TIME_NAME.search(name):
        times = _UNIX_TIMES + _OTHER_DATES
    if any(start <= low and high <= stop for start, stop in times):
        return "it looks like a timestamp"
    if _ID_NAME.search(name):
        is_id = len(pd.unique(values)) > min(_FEW, len(values) / 2)
    elif len(values) < _FEW:
        is_id = len(values) > 2 and low in (0, 1) and bool((np.diff(values) == 1).all())
    else:
        # Row numbers, perhaps filtered or shuffled, or keys of one length.
        serial = in_order or high - low < 2 * len(values) or 1e8 <= high / 10 <= low <= high / 2
        is_id = serial and not (values % 1).any() and len(pd.unique(values)) == len(values)
    return "it looks like an id" if is_id else None


def _number_column(table: Table, name: str) -> NumberColumn:
    values = table.numbers(name, missing=True, advice=" (--categorical reads a column as text)")
    present = values[~np.isnan(values)]
    fill = float(np.median(present)) if present.size else 0.0
    return NumberColumn(name, fill, flag_missing=present.size < values.size)


def _text_column(table: Table, name: str) -> TextColumn:
    spellings = sorted(table.categories(name).value_counts().items(), key=lambda x: (-x[1], x[0]))
    counts: Counter[str] = Counter()
    commonest: dict[str, str] = {}
    for spelling, count in spellings:
        counts[commonest.setdefault(fold(spelling), spelling)] += count
    if alike := lookalikes([spelling for spelling, _ in spellings]):
        logger.warning(f"column {name!r}: reading {listing(alike)} as one level")
    if len(counts) > MAX_LEVELS:
        logger.warning(
            f"column {name!r} has {len(counts):,} levels: all but the commonest {MAX_LEVELS} "
            "count as one"
        )
    return TextColumn(name, tuple(sorted(dict(counts.most_common(MAX_LEVELS)), key=fold)))
