"""Models: immutable descriptions of a likelihood and a prior. They hold no data."""

from ulmc.models.base import Model
from ulmc.models.custom import CustomModel
from ulmc.models.glm import Linear, Logistic, Poisson, Revenue
from ulmc.models.location import GaussianLocation
from ulmc.models.network import Network
from ulmc.models.parametric import ParametricModel

__all__ = [
    "CustomModel",
    "GaussianLocation",
    "Linear",
    "Logistic",
    "Model",
    "Network",
    "ParametricModel",
    "Poisson",
    "Revenue",
]

FAMILIES: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (
        Logistic,
        Poisson,
        Linear,
        Revenue,
        CustomModel,
        GaussianLocation,
        ParametricModel,
        Network,
    )
}
