"""The options that say what a log's columns mean. docs/logs.md lists them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self, TypeAlias

from ulmc.support import checks, times
from ulmc.support.types import Source
from ulmc.tables.features import ColumnSelection
from ulmc.tables.table import Table

Success: TypeAlias = Iterable[object] | str | bool | None
Bound: TypeAlias = times.Time | str | None

OBSERVED = "observed"  # as a propensity, it means each arm's share of the log
_ROLES = ("arm", "reward", "propensity", "weight", "out_of", "time", "unit", "slate", "slot")
_NO_CHOICE = ColumnSelection()
_PROPENSITY_ADVICE = (
    ", which may also be a number, such as 0.5 for an even A/B test, or 'observed' if uneven"
)


@dataclass(frozen=True)
class Roles:
    arm: str | None = None
    reward: str | None = None
    propensity: str | float | None = None
    weight: str | None = None
    out_of: str | None = None
    success: Success = None
    default_reward: float | None = None
    time: str | None = None
    since: Bound = None
    until: Bound = None
    unit: str | None = None
    slate: str | None = None
    slot: str | None = None
    items: Source | None = None
    choice: ColumnSelection = _NO_CHOICE  # of the features
    finds_time: bool = False  # whether `time` defaults to the first column of times

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Return the roles among a function's arguments, which `locals()` gives."""
        given = {each.name: arguments[each.name] for each in fields(cls) if each.name in arguments}
        return cls(**given, choice=ColumnSelection(*map(arguments.get, ColumnSelection._fields)))

    def check(self, needed: Sequence[str]) -> None:
        """Refuse roles that lack one of the `needed`, or that contradict each other."""
        if missing := [f"--{role}" for role in needed if getattr(self, role) is None]:
            advice = _PROPENSITY_ADVICE if "--propensity" in missing else ""
            raise ValueError(f"name the log's columns: give {', '.join(missing)}{advice}")
        if self.weight is not None and self.out_of is not None:
            raise ValueError("give --out-of for a total or --weight for a mean, but not both")
        if self.successes is not None and self.out_of is not None:
            raise ValueError("--success makes each reward 0 or 1, which is no total for --out-of")
        if self.time is None and not (self.since is None and self.until is None):
            raise ValueError("--since and --until need the column --time")
        if self.default_reward is not None:
            checks.amount("default_reward", self.default_reward)

    @property
    def wanted(self) -> list[str]:
        """The names that may be columns."""
        given = (getattr(self, role) for role in _ROLES)
        return [name for name in given if isinstance(name, str)] + self.choice.verbatim_columns

    @property
    def successes(self) -> list[object] | None:
        """The cell values that mean a reward of 1.

        An empty list means any filled cell. None means that the rewards are numbers.
        """
        if self.success is None or self.success is False:
            return None
        if self.success is True:
            return []
        is_single = isinstance(self.success, str) or not isinstance(self.success, Iterable)
        return [self.success] if is_single else list(self.success)

    def columns_in(self, table: Table) -> dict[str, str]:
        """Return the table's column for each role that has one. The arm comes first."""
        given = {role: getattr(self, role) for role in _ROLES if getattr(self, role) is not None}
        if self.stated_split(table) is not None:
            del given["propensity"]
        return dict(zip(given, table.find(*given.values()), strict=True))

    def stated_split(self, table: Table) -> float | str | None:
        """Return the propensity if it is a number, such as 1/3, or OBSERVED, and otherwise None."""
        given = self.propensity
        if given is None or str(given) in table.columns:
            return None
        if isinstance(given, str):
            if given.lower() == OBSERVED:
                return OBSERVED
            numerator, _, denominator = given.replace(",", ".").partition("/")
            with suppress(ValueError, ZeroDivisionError):
                given = float(numerator) / float(denominator or 1)
        if isinstance(given, str):
            return None
        if not isinstance(given, Real):
            raise TypeError(f"propensity must be a column's name or a number, not {given!r:.60}")
        if isinstance(given, bool) or not 1 / checks.LARGEST <= float(given) <= 1:
            raise ValueError(f"a propensity must be in (0, 1], not {given}")
        return float(given)
