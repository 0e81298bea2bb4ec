"""Rewards that depend on the features in any smooth way."""

from dataclasses import dataclass, field, replace

from ulmc.models.base import Model, Spec, spec_of
from ulmc.models.glm import Linear, Logistic, Poisson, Revenue
from ulmc.support import checks


@dataclass(frozen=True)
class Network(Model):
    """A family's regression, for rewards that depend on the features in a curved way.

    It adds random Fourier features and the output of a hidden layer to the regression, and the data
    decide how much they count. `family` is `Logistic()`, `Poisson()`, `Linear()` or `Revenue()`.
    `hidden` is the number of units, rounded up to a multiple of 8.

    >>> import ulmc
    >>> policy = ulmc.ThompsonSampling(["hat"], ulmc.Network(ulmc.Linear()), seed=0)
    >>> xs = [-2, -1, 0, 1, 2] * 200
    >>> policy.update_many(["hat"] * 1000, [x * x for x in xs], [[x] for x in xs])
    >>> [round(policy.expected_rewards([x])["hat"]) for x in (-2, 0, 2)]
    [4, 0, 4]
    """

    family: Logistic | Poisson | Linear | Revenue
    hidden: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.family, Logistic | Poisson | Linear | Revenue):
            raise TypeError(
                f"family must be Logistic(), Poisson(), Linear() or Revenue(), not {self.family!r}"
            )
        if self.hidden is not None:
            object.__setattr__(self, "hidden", checks.count("hidden", self.hidden, high=4096))

    def _spec(self) -> Spec:
        inner = spec_of(self.family)
        return replace(
            inner,
            family="Network",
            settings=inner.settings
            | {"kind": "network", "hidden": self.hidden, "family": inner.family},
            common=inner.common | {"family": inner.family, "hidden": self.hidden},
            conjugate=False,
            extra_bytes=120_000 + 48 * (self.hidden or 0),
            has_coefficients=False,
        )
