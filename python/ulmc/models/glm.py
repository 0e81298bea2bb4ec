"""Rewards that depend on a linear predictor."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ulmc.models.base import Model, PerFeature, Spec
from ulmc.support import checks


def _prior_settings(name: str, mean: Any, sd: Any) -> dict[str, Any]:
    """Return the settings for a prior's mean and sd. If one is given, the other is 0 or 1."""
    if mean is None and sd is None:
        return {}
    return {f"{name}_mean": mean or 0.0, f"{name}_sd": sd or 1.0}


@dataclass(frozen=True, kw_only=True)
class Regression(Model):
    prior_mean: PerFeature | None = None
    prior_sd: PerFeature | None = None
    intercept: bool = True
    intercept_mean: float | None = None
    intercept_sd: float | None = None
    _FAMILY: ClassVar[str]
    _REWARDS: ClassVar[tuple[float, float]] = -checks.LARGEST, checks.LARGEST

    def __post_init__(self) -> None:
        self._normalise("prior_mean", "prior_sd")
        object.__setattr__(self, "intercept", checks.flag("intercept", self.intercept))
        for name, check in (("intercept_mean", checks.number), ("intercept_sd", checks.positive)):
            if getattr(self, name) is not None:
                if not self.intercept:
                    raise ValueError(f"{name} makes no sense with intercept=False")
                object.__setattr__(self, name, check(name, getattr(self, name)))

    def _spec(self) -> Spec:
        settings = {"kind": "glm", "intercept": self.intercept}
        settings |= _prior_settings("intercept", self.intercept_mean, self.intercept_sd)
        slopes = _prior_settings("prior", self.prior_mean, self.prior_sd)
        return Spec(
            family=self._FAMILY,
            settings=settings,
            per_feature=slopes,
            intercept=self.intercept,
            common={"intercept": self.intercept},
            rewards=self._REWARDS,
        )


@dataclass(frozen=True, kw_only=True)
class Logistic(Regression):
    """Clicks, or click rates: the mean reward is 1 / (1 + exp(-η)), with η linear in the features.

    `prior_mean` and `prior_sd`, each a scalar or one value a feature, are for the slopes;
    `intercept_mean` and `intercept_sd` are for the intercept. If half of a pair is given, the other
    half is 0 or 1. With no prior at all, the arms learn theirs from each other. With one pair, the
    other is wide, and scaled to the features and the rewards.

    >>> import ulmc
    >>> policy = ulmc.ThompsonSampling(["hat"], ulmc.Logistic())
    >>> policy.update_many(["hat"] * 1000, [1, 0, 0, 0] * 250)
    >>> round(policy.expected_rewards()["hat"], 2)
    0.25
    """

    _FAMILY = "Logistic"
    _REWARDS = 0, 1


@dataclass(frozen=True, kw_only=True)
class Poisson(Regression):
    """Counts, or counts over an exposure: the mean reward is exp(η). Priors as for `Logistic`.

    >>> import ulmc
    >>> policy = ulmc.ThompsonSampling(["hat"], ulmc.Poisson())
    >>> policy.update_many(["hat"] * 1000, [2, 4] * 500)
    >>> round(policy.expected_rewards()["hat"], 1)
    3.0
    """

    _FAMILY = "Poisson"
    _REWARDS = 0, checks.LARGEST


@dataclass(frozen=True, kw_only=True)
class Revenue(Regression):
    """Rewards that are mostly 0, and otherwise amounts. A negative one is a refund.

    The mean reward is the chance of an order times its mean size, less the mean refund. All three
    depend on the features. Priors are as for `Logistic`. The priors, and the coefficients from
    `posterior` and `sample`, are for the chance of an order. A weight w stands for w equal rewards.

    >>> import ulmc
    >>> policy = ulmc.ThompsonSampling(["hat"], ulmc.Revenue())
    >>> policy.update_many(["hat"] * 1000, [0, 0, 0, 30, 0, 0, 0, 50] * 125)
    >>> round(policy.expected_rewards()["hat"])
    10
    """

    _FAMILY = "Revenue"


@dataclass(frozen=True, kw_only=True)
class Linear(Regression):
    """Real rewards, η plus Gaussian noise. Priors as for `Logistic`; `noise_sd=None` is learned.

    >>> import ulmc
    >>> policy = ulmc.ThompsonSampling(["hat"], ulmc.Linear())
    >>> policy.update_many(["hat"] * 1000, [4.0, 5.0] * 500)
    >>> round(policy.expected_rewards()["hat"], 1)
    4.5
    """

    noise_sd: float | None = None
    _FAMILY = "Linear"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise_sd is not None:
            object.__setattr__(self, "noise_sd", checks.positive("noise_sd", self.noise_sd))

    def _spec(self) -> Spec:
        spec = super()._spec()
        spec.settings["noise_sd"] = self.noise_sd
        return replace(spec, conjugate=True)
