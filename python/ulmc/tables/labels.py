"""Reading a column of arms, classes or ids, and writing them for a spreadsheet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ulmc.features.spelling import fold, is_missing, listing
from ulmc.support.checks import Label
from ulmc.tables.lists import parse_literal
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]0{1,2})?")
# 007 is a code, and 1,000 is not 1.
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+|,(?!000$)[0-9]+)?")


def read_labels(table: Table, name: str, known: Sequence[Label] = ()) -> NDArray[Any]:
    """Return a column of arms or classes, with a notice if it seems to be something else."""
    labels = read_ids(table, name, known)
    found = list(dict.fromkeys(labels))
    if len(set(found).difference(known)) > max(100, table.rows / 2):
        logger.warning(f"column {name!r} has {len(found):,} values: is it the right one?")
    if alike := lookalikes([*known, *found], lambda label: _value(str(label)) or fold(label)):
        logger.warning(f"column {name!r}: {listing(alike)} look alike, but are kept apart")
    return labels


def read_ids(table: Table, name: str, known: Sequence[Label] = ()) -> NDArray[Any]:
    """Return a column of labels as objects, reusing the `known` labels that it spells.

    They are ints if all are plain whole numbers, so 007 is text, as is a data frame's "7".
    """
    cells = table.categories(name)
    table.refuse(name, np.asarray(cells == ""), "every row needs a value there")
    kind = table.columns[name].type
    is_typed = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    texts = [(_in_full if is_typed else _normalize)(spelling) for spelling in cells.categories]
    wholes = [_WHOLE.fullmatch(text) for text in texts]
    own: list[Label] = list(texts)
    if table.is_text or not table.holds_text(name):
        joins_numbers = bool(known) and not any(isinstance(arm, str) for arm in known)
        if all(wholes) or (joins_numbers and all(map(_value, texts))):
            own = [
                int(whole[1]) if whole else float(text.replace(",", "."))
                for text, whole in zip(texts, wholes, strict=True)
            ]
        elif all(map(_value, texts)):  # 5 and 5.0 are one price
            first: dict[str, str] = {}
            own = [
                first.setdefault(w[1], w[0]) if w else t for t, w in zip(texts, wholes, strict=True)
            ]
    # Side by side, 1.1 and 1.10 are two versions and not one number.
    spellings = Counter(_value(str(label)) for label in set(own))
    spelled = known_label(known)
    labels = [
        spelled(text, label, by_value=spellings[_value(text)] == 1)
        for text, label in zip(texts, own, strict=True)
    ]
    return np.asarray(np.array(labels, dtype=object)[cells.codes])


def read_offers(table: Table, name: str, arms: Sequence[Label]) -> list[list[int]]:
    """Return the positions of the arms in each cell: a list, or text like a|b, a;b or a,b."""
    positions, spelled = {arm: at for at, arm in enumerate(arms)}, cache(known_label(arms))

    def listed(cell: Any) -> list[Any]:
        if not isinstance(cell, str):
            return list(cell) if isinstance(cell, Iterable) else [cell] * (not is_missing(cell))
        # "1,5" is two arms, unless it is exactly one's label.
        if spelled(cell := _normalize(cell.strip()), None, by_value=False) is not None:
            return [cell]
        if isinstance(printed := parse_literal(cell), list):
            return printed
        separator = next((mark for mark in "|;," if mark in cell), None)
        return [part for part in cell.strip("[](){}").split(separator) if part.strip()]

    def offer(cell: Any) -> list[int]:
        names = [_normalize(str(part).strip()) for part in listed(cell)]
        if unknown := [text for text in names if spelled(text, None) is None]:
            raise ValueError(
                f"column {name!r} names {listing(unknown)}, but the arms are {listing(arms, 10)}"
            )
        if not names:
            raise ValueError(f"column {name!r} is empty, so there is no arm to choose")
        return [positions[spelled(text, None)] for text in names]

    return table.read(name, offer if table.holds_lists(name) else cache(offer))


def known_label(known: Sequence[Label]) -> Callable[..., Label]:
    """Return a function that finds the label that a text spells, or else returns its default."""
    by_text = {text: arm for arm in known for text in (escaped(arm), _normalize(str(arm)))}
    numerals = {_value(str(arm)): arm for arm in reversed(known)}

    def spelled(text: str, default: Label, by_value: bool = True) -> Label:
        if text not in by_text and by_value and (value := _value(text)):
            return numerals.get(value, default)
        return by_text.get(text, default)

    return spelled


def lookalikes(values: Sequence[Label], key: Callable[[Any], str] = fold) -> list[Label]:
    """Return the first values that differ only in letter case or the like, if any do."""
    groups: dict[str, list[Label]] = {}
    for value in dict.fromkeys(values):
        groups.setdefault(key(value), []).append(value)
    return next((group for group in groups.values() if len(group) > 1), [])


def escaped(label: Label) -> str:
    """Return a label as text in which no spreadsheet finds a formula, wherever it splits cells."""
    if not isinstance(label, str) or re.fullmatch(r"-[0-9]+(\.[0-9]+)?", label):
        return str(label)
    return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[-+=@－＋＝＠])|^(?=[\t\r])""", r"\1'", label)


def _value(text: str) -> str | None:
    """Return the spelling that 10, 10.00 and 10,0 share, or None for other text."""
    if not _NUMERAL.fullmatch(text):
        return None
    whole, _, decimals = text.replace(",", ".").partition(".")
    return f"{whole}.{decimals.rstrip('0')}"


def _in_full(number: str) -> str:
    """pyarrow prints a long float as 4.006e+12, and a decimal as 0E-9 or with all its places."""
    text = format(Decimal(number), "f") if "e" in number.lower() else number
    return text.rstrip("0").rstrip(".") if re.search(r"\.\d{2,}0$", text) else text


def _normalize(text: str) -> str:
    return unicodedata.normalize("NFC", text)
