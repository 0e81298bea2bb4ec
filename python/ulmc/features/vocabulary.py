"""Making, saving and restoring a column's names. cpp/bindings/vocabulary.hpp holds them."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

from ulmc._core import Vocabulary, token_hash
from ulmc.features.columns import BagColumn, Column, NamedColumn
from ulmc.features.rows import first_id
from ulmc.features.spelling import checksum, exact_key, fold, level_key, token_key

# The most sparse names in a column. Each later name is hashed to the feature of an earlier one.
MOST_NAMES = 2**20


def new(column: Column, number: int, position: int, learned: list[Any]) -> Vocabulary:
    """Return a column's vocabulary, whose dense levels start at `position`."""
    first = first_id(number, column.ENTRY)
    is_exact = _is_exact(column)
    names = Vocabulary(first, MOST_NAMES, learned, _exact_keys if is_exact else _keys_of, checksum)
    levels = column.levels if isinstance(column, NamedColumn) else ()
    for key_of in (exact_key,) if is_exact else (level_key, fold):
        for place, level in enumerate(levels, position):
            names.fix(key_of(level), place)
    return names


def saved(column: Column, names: Vocabulary, number: int) -> tuple[Any, ...]:
    """Return a bag's tokens, or else the sparse names by index and the dense ones with places."""
    first = first_id(number, column.ENTRY)
    places = names.places()
    if isinstance(column, BagColumn):
        return (list(map(names.name, places)),)
    dense = places[: bisect_left(places, first)]
    return names.names(first), [(place, names.name(place)) for place in dense]


def restore(
    column: Column,
    names: Vocabulary,
    number: int,
    sparse: list[Any],
    dense: Iterable[tuple[int, str]] = (),
) -> None:
    """Add the names that `saved` returned."""
    first = first_id(number, column.ENTRY)
    if isinstance(column, BagColumn):
        for token in sparse:
            names.add(first + token_hash(token, token_key), token, None)
        return
    names.add_all(first, sparse)
    for place, name in dense:
        names.add_all(place, [name])


def _is_exact(column: Column) -> bool:
    return isinstance(column, NamedColumn) and column.exact


def _exact_keys(value: object) -> tuple[str]:
    return (exact_key(value),)


def _keys_of(value: object) -> tuple[str, ...]:
    """Return the keys under which a saved policy may know a level, and last its own key.

    File format 1 kept levels like 1.0 and 1.00 apart. Up to format 2, a member of a (str, Enum)
    was learned as it prints.
    """
    printed = [fold(str(value))] if isinstance(value, str) and type(value) is not str else []
    return fold(value), *printed, level_key(value)
