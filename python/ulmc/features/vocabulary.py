"""The levels and names that a policy has learned, and the feature that each one is."""

import heapq
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from ulmc.features.spelling import LONGEST, checksum, fold, is_missing, level_key

# The most sparse names in a column. Each later name is hashed to the feature of an earlier one.
MOST_NAMES = 2**20
# The most spare dense features that one column may take. Otherwise a column of ids would take all.
_MOST_SPARE = 16
# An unknown name that is not being learned is hashed to an index from here up, which no learned
# name has.
_FIRST_UNSEEN = 2**31


class UndoLog:
    """How to undo what a call has learned, in case the call is refused.

    It also has the unused spare dense positions, which all of an encoding's vocabularies draw on.
    """

    def __init__(self) -> None:
        self.steps: list[Callable[[], object]] = []
        self.spare_positions: list[int] = []


class Vocabulary:
    """One column's names. A name's place is a dense position, or an id from `first` upwards."""

    def __init__(self, first: int, undo: UndoLog) -> None:
        self.first = first
        self._undo = undo
        self.names: list[str | None] = []  # the sparse names, with None for a forgotten one
        self.spare: dict[int, str] = {}  # the names that took spare dense features, by position
        self.cache: dict[Any, int] = {}  # places by raw value, for the compiled reader
        self._places: dict[str, int] = {}  # places by `level_key`
        self._fixed: dict[str, int] = {}  # the places that `fix` gave, by `fold`
        self._freed: list[int] = []  # a heap of the indices that are None

    def fix(self, levels: Sequence[str], position: int) -> None:
        """Give these levels the dense positions from `position` on."""
        for place, level in enumerate(levels, position):
            self._places[level_key(level)] = place
            self._fixed[fold(level)] = place

    def restore(self, names: Iterable[str | None], spare: Iterable[Any]) -> None:
        self.names = list(names)
        self.spare = dict(spare)
        self._freed = [index for index, name in enumerate(self.names) if name is None]
        for place, name in [*enumerate(self.names, self.first), *self.spare.items()]:
            if name is not None:
                self._places[level_key(name)] = place
        for place in self.spare:
            self._undo.spare_positions.remove(place)

    def saved(self) -> tuple[Any, ...]:
        return self.names[:], list(self.spare.items())

    def name(self, index: int) -> str:
        name = self.names[index] if index < len(self.names) else None
        return "an unknown level" if name is None else name

    def knows(self, value: Any) -> bool:
        return self._find(value, level_key(value)) is not None

    def place(self, value: Any, learn: bool, dense: bool = False) -> int:
        """Return a name's place. With `dense`, a new one takes a spare dense position if it can."""
        key = level_key(value)
        place = self._find(value, key)
        if place is None:
            if len(self.names) >= MOST_NAMES and not self._freed:
                return self.first + checksum(key) % MOST_NAMES
            if not learn:
                return self.first + _FIRST_UNSEEN + checksum(key) % _FIRST_UNSEEN
            is_short = isinstance(value, str) and len(value) <= LONGEST
            place = self._add(key, str.__str__(value) if is_short else key, dense)
        self._cache_place(value, place)
        return place

    def keep_only(self, ids: Container[int]) -> None:
        """Forget the sparse names whose ids are not among these. New names reuse their places."""
        for key, place in list(self._places.items()):
            if place >= self.first and place not in ids:
                del self._places[key]
                self.names[place - self.first] = None
                heapq.heappush(self._freed, place - self.first)
        self.cache.clear()

    def _find(self, value: Any, key: str) -> int | None:
        place = self._fixed.get(fold(value)) if self._fixed else None
        if place is None:
            place = self._places.get(key)
        if place is None and isinstance(value, str) and type(value) is not str:
            # Up to format 2, a member of a (str, Enum) was learned as it prints.
            place = self._places.get(level_key(str(value)))
        return place

    def _cache_place(self, value: Any, place: int) -> None:
        # A name has any number of raw spellings, so the cache needs a bound.
        if len(self.cache) > 4 * len(self._places) + 1000:
            self.cache.clear()
        if isinstance(value, str) and len(value) > LONGEST:
            return
        if type(value) is str or value is None:
            self.cache[value] = place
        elif type(value).__hash__ is not None and not is_missing(value):
            # True equals 1 as a key, but is another level.
            self.cache[type(value), value] = place

    def _add(self, key: str, name: str, dense: bool) -> int:
        if dense and self._undo.spare_positions and len(self.spare) < _MOST_SPARE:
            place = self._undo.spare_positions.pop()
            self.spare[place] = name
            self._undo.steps.append(self._drop_spare)
        elif self._freed:
            place = self.first + heapq.heappop(self._freed)
            self.names[place - self.first] = name
            self._undo.steps.append(self._drop_reused)
        else:
            place = self.first + len(self.names)
            self.names.append(name)
            self._undo.steps.append(self._drop_appended)
        self._places[key] = place
        return place

    def _drop_spare(self) -> None:
        self._drop_last()
        position, _ = self.spare.popitem()
        self._undo.spare_positions.append(position)

    def _drop_reused(self) -> None:
        index = self._drop_last() - self.first
        self.names[index] = None
        heapq.heappush(self._freed, index)

    def _drop_appended(self) -> None:
        self._drop_last()
        self.names.pop()

    def _drop_last(self) -> int:
        """Forget the key that was added last, and return its place."""
        self.cache.clear()
        _, place = self._places.popitem()
        return place
