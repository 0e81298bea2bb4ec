"""A policy's settings, which can be changed while it runs."""

import time
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from ulmc.models.base import Spec
from ulmc.samplers import Exact, Laplace, Sampler
from ulmc.support import checks, times
from ulmc.support.checks import Floats


@dataclass(frozen=True, slots=True)
class Settings:
    temperature: float | None = None
    explore: float | None = None
    smoothing: bool = False
    half_life: times.HalfLife | None = None
    max_history: int | None = None
    seed: int | None = None
    minimize: bool = False  # the rewards are costs
    drift: bool | None = None

    def checked(self, spec: Spec, sampler: Sampler) -> "Settings":
        def optional(check: Any, name: str, **limits: float) -> Any:
            value = getattr(self, name)
            return None if value is None else check(name, value, **limits)

        settings = Settings(
            temperature=optional(checks.positive, "temperature"),
            explore=optional(checks.number, "explore", low=0, high=1),
            smoothing=checks.flag("smoothing", self.smoothing),
            half_life=optional(times.half_life, "half_life"),
            max_history=optional(checks.count, "max_history"),
            seed=checks.seed(self.seed),
            minimize=checks.flag("minimize", self.minimize),
            drift=optional(checks.flag, "drift"),
        )
        if settings.smoothing and isinstance(sampler, Exact | Laplace):
            raise ValueError(f"smoothing=True needs a Langevin sampler, not {sampler}")
        if settings.drift and not spec.intercept:
            raise ValueError(
                f"drift=True moves the intercept, which this {spec.family} does not have: "
                "use half_life"
            )
        return settings

    @property
    def duration(self) -> timedelta | None:
        """The half-life, if it goes by the clock."""
        return self.half_life if isinstance(self.half_life, timedelta) else None

    def options(self) -> dict[str, Any]:
        """Return the settings as the core takes them."""
        options = asdict(self) | {"seed": None}
        if self.duration is not None:
            options |= {"half_life": self.duration.total_seconds(), "timed": True}
        if self.smoothing and self.explore is None:
            options["explore"] = 1
        return options

    def seconds(self, given: times.Time | None) -> float:
        """Return a time as Unix seconds. None stands for now."""
        if given is None:
            # Only a half-life that goes by the clock needs a time. To the core, 0 stands for none.
            return 0.0 if self.duration is None else time.time()
        seconds = times.seconds(given)
        if self.duration is not None:
            times.require_plausible(seconds, self.duration)
        return seconds

    def each_seconds(self, given: Any, rows: int) -> Floats:
        if given is None:
            return np.full(rows, self.seconds(None))
        seconds = times.each_seconds(given)
        if self.duration is not None:
            times.require_each_plausible(seconds, self.duration)
        return seconds

    def to_json(self) -> dict[str, Any]:
        if self.duration is None:
            return asdict(self)
        return asdict(self) | {"half_life": {"seconds": self.duration.total_seconds()}}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Settings":
        if isinstance(saved["half_life"], dict):
            saved = saved | {"half_life": timedelta(seconds=saved["half_life"]["seconds"])}
        return cls(**saved)
