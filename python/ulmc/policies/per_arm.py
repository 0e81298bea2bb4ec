"""Priors and temperatures that differ between arms."""

from collections.abc import Iterable, Mapping
from typing import Any

from ulmc.features.spelling import listing
from ulmc.models.base import Model, Spec, spec_of
from ulmc.policies.labels import position_of
from ulmc.support import checks
from ulmc.support.checks import Label


def checked_models(given: Mapping[Any, Any], positions: dict[Label, int]) -> dict[Label, Model]:
    """Return the models in the arms' order. Every arm needs one."""
    _require_known_arms(given, positions)
    if missing := [arm for arm in positions if arm not in given]:
        raise ValueError(f"model has no entry for the arm(s) {listing(missing)}")
    return {arm: given[arm] for arm in positions}


def checked_temperatures(
    given: Mapping[Any, Any], positions: dict[Label, int]
) -> dict[Label, float]:
    """Return the temperatures in the arms' order. An arm may be left out."""
    _require_known_arms(given, positions)
    return {
        arm: checks.positive(f"the temperature of arm {arm!r}", given[arm])
        for arm in positions
        if arm in given
    }


def require_alike(spec: Spec, models: Iterable[Any]) -> None:
    """Refuse models that differ from `spec` in more than the arms of one policy may."""
    lengths = set(spec.lengths.values())
    for other in map(spec_of, models):
        lengths |= set(other.lengths.values())
        if len(lengths) > 1:
            raise ValueError(f"the arms' priors need one length, not {listing(sorted(lengths))}")
        if other.family != spec.family:
            raise ValueError(
                f"the arms' models must be of one family, not {spec.family} and {other.family}"
            )
        for name, value in spec.common.items():
            if other.common[name] != value:
                raise ValueError(f"the arms' models may differ in their priors, but not in {name}")


def _require_known_arms(arms: Iterable[Any], positions: dict[Label, int]) -> None:
    for arm in arms:
        position_of(positions, arm)  # raises if there is no such arm
