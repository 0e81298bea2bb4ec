"""The settings of a service, which the database holds for all its workers."""

import datetime
import json
import logging
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from ulmc.features.spelling import listing
from ulmc.policies.base import engine_of
from ulmc.policies.loading import Policy
from ulmc.policies.thompson import ThompsonSampling
from ulmc.support import checks, notices
from ulmc.support.checks import Label

POLICY_NAMES = ("temperature", "explore", "drift", "half_life", "max_history", "limits")


@dataclass(frozen=True)
class ServiceSettings:
    wait: float = 600.0
    default_reward: float | None = 0.0
    rewards: str = "last"
    floor: float | None = None
    control: Label | None = None
    holdout: float = 0.0
    keep: float | None = None
    durable: bool = True

    @classmethod
    def first(cls, policy: Policy, given: Mapping[str, Any]) -> Self:
        """Return a new service's settings. Where less is better, 0 would reward a silent arm."""
        minimizes = engine_of(policy).settings.minimize
        defaults: dict[str, Any] = {"default_reward": None} if minimizes else {}
        return cls(**defaults | dict(given))

    @classmethod
    def from_row(cls, row: Any) -> Self:
        stored = {name: getattr(row, name) for name in SERVICE_NAMES}
        return cls(**stored | {"control": json.loads(row.control or "null")})

    def to_row(self) -> dict[str, Any]:
        return asdict(self) | {
            "control": None if self.control is None else json.dumps(self.control)
        }

    def checked(self, policy: Policy, changed: Container[str] = ("control",)) -> "ServiceSettings":
        """Return the settings in plain form, or refuse one that does not suit the policy.

        `changed` names the settings that are being assigned. The control is checked against the
        arms only if it is among them, since a stored control's arm may have been removed.
        """
        checks.choice("rewards", self.rewards, ["last", "sum"])
        holdout = checks.number("holdout", self.holdout, low=0, high=1)
        if holdout and self.control is None:
            raise ValueError("a holdout gets the control arm, so it needs a `control`")
        control = self.control
        if control is not None and "control" in changed:
            control = _checked_control(control, policy)
        default = self.default_reward
        floor = self.floor
        return ServiceSettings(
            seconds_of("wait", self.wait),
            None if default is None else checked_reward("default_reward", default, policy),
            self.rewards,
            None if floor is None else checks.number("floor", floor, low=0, high=1),
            control,
            holdout,
            None if self.keep is None else seconds_of("keep", self.keep),
            checks.flag("durable", self.durable),
        )


SERVICE_NAMES = tuple(field.name for field in fields(ServiceSettings))


def policy_settings(policy: Policy) -> dict[str, Any]:
    """Return the policy's settings that can be assigned."""
    names = (*POLICY_NAMES, "smoothing") if isinstance(policy, ThompsonSampling) else POLICY_NAMES
    values = {name: getattr(policy, name) for name in names}
    return {name: dict(x) if isinstance(x, Mapping) else x for name, x in values.items()}


def warn_of_differences(given: Mapping[str, Any], stored: Mapping[str, Any]) -> None:
    """Warn of each given setting that has no effect, because the database stores another value."""
    advice = {"arms": "add_arm and remove_arm", "model": "publish"}
    for name, value in given.items():
        if value != stored.get(name):
            logging.getLogger("ulmc").warning(
                f"warning: the database keeps its {name}, {stored.get(name)!r:.200}, and not "
                f"{value!r:.200}: use {advice.get(name, 'configure')}, or `ulmc configure`"
            )


def warn_of_lost_control(settings: ServiceSettings, policy: Policy) -> None:
    if settings.control is not None and settings.control not in getattr(policy, "arms", ()):
        notices.say(
            f"warning: the control, {settings.control!r}, is no longer an arm, so nothing is held "
            "out: configure another control"
        )


def described(policy: Policy) -> dict[str, Any]:
    """Return a policy's arms, its model and those settings that are not None, for comparing."""
    given = {name: x for name, x in policy_settings(policy).items() if x is not None}
    arms = checks.distinct(policy.arms) if isinstance(policy, ThompsonSampling) else None
    return given | {"arms": arms, "model": policy.model}


def in_seconds(given: dict[str, Any]) -> dict[str, Any]:
    """Return settings with each duration as a number."""
    names = [name for name in ("wait", "keep") if given.get(name) is not None]
    return given | {name: seconds_of(name, given[name]) for name in names}


def seconds_of(name: str, value: Any) -> float:
    seconds = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    return checks.number(name, seconds, low=0)


def checked_reward(name: str, value: Any, policy: Policy) -> float:
    low, high = engine_of(policy).spec.rewards
    return checks.number(name, checks.amount_or_flag(name, value), low=low, high=high)


def _checked_control(control: Any, policy: Policy) -> Label:
    if not isinstance(policy, ThompsonSampling):
        raise ValueError(
            "a shared policy can have no control or holdout: to compare it with one item, "
            "use `ulmc evaluate --policies ID`"
        )
    if checks.label(control) not in policy.arms:
        raise ValueError(f"the control {control!r} is none of the arms, {listing(policy.arms, 10)}")
    # Return the policy's label, which may equal `control` but have another type.
    return policy.arms[policy.arms.index(control)]
