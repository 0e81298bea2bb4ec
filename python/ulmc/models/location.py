"""The paper's model."""

from dataclasses import dataclass

from ulmc.models.base import Model, PerFeature, Spec


@dataclass(frozen=True, kw_only=True)
class GaussianLocation(Model):
    """The paper's model: a pull shows a vector y ~ N(x, noise_sd²), and pays its dot product with
    the arm's features. Pass the vector as the reward. Each setting is a scalar or a vector.

    >>> import ulmc
    >>> policy = ulmc.ThompsonSampling(1, ulmc.GaussianLocation(), arm_features=[[1, 1]])
    >>> policy.update(0, [2, 4])
    >>> round(policy.expected_rewards()[0], 2)  # The prior's mean of 0 counts as one observation.
    3.0
    """

    noise_sd: PerFeature = 1.0
    prior_mean: PerFeature = 0.0
    prior_sd: PerFeature = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None:
                raise TypeError(f"GaussianLocation does not learn {name}: give it a value")
        self._normalise(*vars(self))

    def _spec(self) -> Spec:
        return Spec(
            family="GaussianLocation",
            settings={"kind": "location"},
            per_feature=vars(self),
            conjugate=True,
            vector_rewards=True,
        )
