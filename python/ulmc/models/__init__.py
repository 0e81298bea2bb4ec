"""Models: immutable descriptions of a likelihood and a prior. They hold no data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

import numpy as np

from ulmc.models.callbacks import CallbackLikelihood, LikelihoodFunction
from ulmc.support import checks
from ulmc.support.checks import Floats

MOST_FEATURES = 4096

PerFeature: TypeAlias = float | Sequence[float] | Floats


def _per_feature(name: str, value: Any) -> float | tuple[float, ...]:
    values = checks.finite(name, value, ndim=(0, 1))
    if values.size == 0:
        raise ValueError(f"{name} is empty")
    if name.endswith("_sd"):
        checks.positive(name, float(values.min()))
    return tuple(values.tolist()) if values.ndim else float(values)


class _Model:
    """What the package asks of a model."""

    def _normalise(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _per_feature(name, getattr(self, name)))
        if len(set(self._lengths().values())) > 1:
            raise ValueError(f"these need one value a feature, but differ: {self._lengths()}")

    def _lengths(self) -> dict[str, int]:
        return {name: len(value) for name, value in vars(self).items() if isinstance(value, tuple)}

    def _width(self) -> int | None:
        """Return the number of features, if the prior fixes it."""
        return next(iter(self._lengths().values()), None)

    def _spread(self, value: Any, default: float, features: int) -> list[float]:
        for name, length in self._lengths().items():
            if length != features:
                raise ValueError(f"{name} has {length} values, but there are {features} features")
        return list(np.broadcast_to(default if value is None else value, features).tolist())


@dataclass(frozen=True, kw_only=True)
class _Regression(_Model):
    prior_mean: PerFeature | None = None
    prior_sd: PerFeature | None = None
    intercept: bool = True
    intercept_mean: float | None = None
    intercept_sd: float | None = None

    def __post_init__(self) -> None:
        self._normalise("prior_mean", "prior_sd")
        object.__setattr__(self, "intercept", checks.flag("intercept", self.intercept))
        for name, check in (("intercept_mean", checks.number), ("intercept_sd", checks.positive)):
            if getattr(self, name) is not None:
                if not self.intercept:
                    raise ValueError(f"{name} makes no sense with intercept=False")
                object.__setattr__(self, name, check(name, getattr(self, name)))

    def _names(self, features: Sequence[str]) -> tuple[str, ...]:
        return ("intercept", *features) if self.intercept else tuple(features)

    def _describe(self, features: int, arms: int) -> dict[str, Any]:
        """Return the settings of the compiled core, or refuse a size that it cannot take."""
        if features > MOST_FEATURES:
            raise ValueError(f"{features:,} features are too many: the limit is {MOST_FEATURES:,}")
        if features == 0 and not self.intercept:
            raise ValueError("a model with intercept=False needs at least one feature")
        size = 8 * (3 * arms + 4) * (features + 8) ** 2 + 3000 * arms
        checks.fits_in_memory(f"{arms:,} arm(s) with {features:,} features", size)
        slopes = self.prior_mean is not None or self.prior_sd is not None
        level = self.intercept_mean is not None or self.intercept_sd is not None
        return {
            "family": self._family(),
            "features": features,
            "intercept": self.intercept,
            "prior_mean": self._spread(self.prior_mean, 0.0, features) if slopes else None,
            "prior_sd": self._spread(self.prior_sd, 1.0, features) if slopes else None,
            "intercept_mean": (self.intercept_mean or 0.0) if level else None,
            "intercept_sd": (self.intercept_sd or 1.0) if level else None,
            "noise_sd": getattr(self, "noise_sd", None),
        }

    def _family(self) -> str | CallbackLikelihood:
        return family_name(self)


@dataclass(frozen=True, kw_only=True)
class Logistic(_Regression):
    """Clicks, or click rates: the mean reward is 1 / (1 + exp(-η)), with η linear in the features.

    `prior_mean` and `prior_sd`, each a scalar or one value a feature, are for the slopes;
    `intercept_mean` and `intercept_sd` are for the intercept. If half of a pair is given, the other
    half is 0 or 1. A pair left out adapts to the features and the rewards.
    """


@dataclass(frozen=True, kw_only=True)
class Poisson(_Regression):
    """Counts, or counts over an exposure: the mean reward is exp(η). Priors as for `Logistic`."""


@dataclass(frozen=True, kw_only=True)
class Linear(_Regression):
    """Real rewards, η plus Gaussian noise. Priors as for `Logistic`; `noise_sd=None` is learned."""

    noise_sd: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise_sd is not None:
            object.__setattr__(self, "noise_sd", checks.positive("noise_sd", self.noise_sd))


@dataclass(frozen=True)
class CustomModel(_Regression):
    """Your own likelihood of the linear predictor η, which must be smooth and log-concave in η.

    Each callable takes arrays `(eta, y)` of one length and returns an array of that length: the log
    likelihood of each reward, and its derivatives in η. `second_derivative` defaults to finite
    differences. `mean(eta)` is the mean reward, which must increase with η and defaults to η.
    Priors as for `Logistic`.
    """

    log_likelihood: LikelihoodFunction
    derivative: LikelihoodFunction
    second_derivative: LikelihoodFunction | None = None
    mean: Callable[[Floats], Any] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("log_likelihood", "derivative", "second_derivative", "mean"):
            function = getattr(self, name)
            optional = name in ("second_derivative", "mean")
            if not callable(function) and not (optional and function is None):
                raise TypeError(f"{name} must be callable, not {function!r}")

    def _family(self) -> CallbackLikelihood:
        return CallbackLikelihood(
            self.log_likelihood, self.derivative, self.second_derivative, self.mean
        )


@dataclass(frozen=True, kw_only=True)
class GaussianLocation(_Model):
    """The paper's model: a pull shows a vector y ~ N(x, noise_sd²), and pays its dot product with
    the arm's features. Pass the vector as the reward. Each setting is a scalar or a vector.
    """

    noise_sd: PerFeature = 1.0
    prior_mean: PerFeature = 0.0
    prior_sd: PerFeature = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None:
                raise TypeError(f"GaussianLocation does not learn {name}: give it a value")
        self._normalise("noise_sd", "prior_mean", "prior_sd")

    def _names(self, features: Sequence[str]) -> tuple[str, ...]:
        return tuple(features)

    def _describe(self, features: int, arms: int) -> dict[str, Any]:
        if features == 0:
            raise ValueError("GaussianLocation needs at least one feature")
        size = arms * (3000 + 100 * features)
        checks.fits_in_memory(f"{arms:,} arm(s) with {features:,} features", size)
        return {name: self._spread(value, 0.0, features) for name, value in vars(self).items()}


Model: TypeAlias = Logistic | Poisson | Linear | CustomModel | GaussianLocation

FAMILIES = {
    family.__name__: family for family in (Logistic, Poisson, Linear, CustomModel, GaussianLocation)
}


def family_name(model: Any) -> str:
    """Return the name of a model's family, or refuse what is not a model."""
    for name, family in FAMILIES.items():
        if isinstance(model, family):
            return name
    raise TypeError(f"model must be a model such as ulmc.Logistic(), not {model!r}")


def model_to_json(model: Model) -> dict[str, Any]:
    """Return the model's settings, without the callables of a CustomModel."""
    kept = fields(_Regression if isinstance(model, CustomModel) else FAMILIES[family_name(model)])
    return {"name": family_name(model)} | {item.name: getattr(model, item.name) for item in kept}
