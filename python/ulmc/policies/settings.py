"""A policy's settings, which can be changed while it runs."""

from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar, cast

from ulmc.support import checks, times

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    temperature: float | None = None
    explore: float | None = None
    smoothing: bool = False
    half_life: times.HalfLife | None = None
    max_history: int | None = None
    seed: int | None = None
    minimize: bool = False  # the rewards are costs
    drift: bool | None = None

    def checked(self) -> "Settings":
        def optional(check: Any, name: str, **limits: float) -> Any:
            value = getattr(self, name)
            return None if value is None else check(name, value, **limits)

        return Settings(
            temperature=optional(checks.positive, "temperature"),
            explore=optional(checks.number, "explore", low=0, high=1),
            smoothing=checks.flag("smoothing", self.smoothing),
            half_life=optional(times.half_life, "half_life"),
            max_history=optional(checks.count, "max_history"),
            seed=checks.seed(self.seed),
            minimize=checks.flag("minimize", self.minimize),
            drift=optional(checks.flag, "drift"),
        )

    @property
    def duration(self) -> timedelta | None:
        """The half-life, if it goes by the clock."""
        return self.half_life if isinstance(self.half_life, timedelta) else None

    def to_json(self) -> dict[str, Any]:
        if self.duration is None:
            return asdict(self)
        return asdict(self) | {"half_life": {"seconds": self.duration.total_seconds()}}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Settings":
        if isinstance(saved["half_life"], dict):
            saved = saved | {"half_life": timedelta(seconds=saved["half_life"]["seconds"])}
        return cls(**saved)


class Setting(Generic[T]):
    """An attribute of a policy that takes effect when it is assigned."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, policy: Any, owner: type | None = None) -> T:
        return cast(T, self if policy is None else getattr(policy._settings, self._name))

    def __set__(self, policy: Any, value: T) -> None:
        policy._change(**{self._name: value})
