"""The levels and names that a policy has learned, and the feature that each one is."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ulmc.features.spelling import LONGEST, checksum, fold, level_key

MOST_NAMES = 2**20  # in a column; each later one shares the feature of an earlier one
# One column's share of the spare dense features. Past this, ids would leave none for the others.
_MOST_SPARE = 16
_UNSEEN = 2**31


class Ledger:
    """What an encoding's vocabularies share: the dense positions that are still free, and how to
    undo what a call has learned, in case the call is refused.
    """

    def __init__(self) -> None:
        self.free: list[int] = []
        self.undo: list[Callable[[], object]] = []


class Vocabulary:
    """One column's names. A name's place is a dense position, or an id from `first` upwards."""

    def __init__(self, first: int, ledger: Ledger) -> None:
        self.first, self._ledger = first, ledger
        self.names: list[str] = []
        self.spare: dict[int, str] = {}
        self.cache: dict[Any, int] = {}  # by the value as it was passed
        self._places: dict[str, int] = {}
        self._fixed: dict[str, int] = {}

    def fix(self, levels: Sequence[str], position: int) -> None:
        """Give these levels the dense positions from `position` on."""
        for place, level in enumerate(levels, position):
            self._places[level_key(level)] = self._fixed[fold(level)] = place

    def restore(self, names: Iterable[str], spare: Iterable[Any]) -> None:
        self.names, self.spare = list(names), dict(spare)
        for place, name in [*enumerate(self.names, self.first), *self.spare.items()]:
            self._places[level_key(name)] = place
        for place in self.spare:
            self._ledger.free.remove(place)

    def saved(self) -> tuple[Any, ...]:
        return self.names[:], list(self.spare.items())

    def name(self, index: int) -> str:
        return self.names[index]

    def knows(self, value: Any) -> bool:
        return self.place(value, learn=False) < self.first + _UNSEEN

    def places(self, values: Iterable[Any], learn: bool, dense: bool = False) -> list[int]:
        return [self.place(value, learn, dense) for value in values]

    def place(self, value: Any, learn: bool, dense: bool = False) -> int:
        """Return a name's place. With `dense`, a new one takes a spare dense position if it can."""
        place = self.cache.get(value)
        if place is not None:
            return place
        key = level_key(value)
        place = self._fixed.get(fold(value)) if self._fixed else None
        if place is None and (place := self._places.get(key)) is None:
            if len(self.names) >= MOST_NAMES:
                return self.first + checksum(key) % MOST_NAMES
            if not learn:
                return self.first + _UNSEEN + checksum(key) % _UNSEEN
            is_short = isinstance(value, str) and len(value) <= LONGEST
            place = self._add(key, str(value) if is_short else key, dense)
        if len(self.cache) > 4 * len(self._places) + 1000:
            self.cache.clear()
        # True equals 1 as a key, but is another level.
        if (type(value) is str and len(value) <= LONGEST) or (type(value) is int and value > 1):
            self.cache[value] = place
        return place

    def _add(self, key: str, name: str, dense: bool) -> int:
        free = self._ledger.free
        if dense and free and len(self.spare) < _MOST_SPARE:
            self.spare[place := free.pop()] = name
        else:
            place = self.first + len(self.names)
            self.names.append(name)
        self._places[key] = place
        self._ledger.undo.append(self._drop_last)
        return place

    def _drop_last(self) -> None:
        _, place = self._places.popitem()
        self.cache.clear()
        if place >= self.first:
            self.names.pop()
        else:
            self._ledger.free.append(self.spare.popitem()[0])
