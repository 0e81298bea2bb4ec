"""Thompson sampling with underdamped Langevin Monte Carlo.

The names in `__all__` are the whole public interface; the submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ulmc._core import version as VERSION
from ulmc.environments import (
    BernoulliBandit,
    Environment,
    GaussianBandit,
    LabelledBandit,
    LinearBandit,
    LogisticBandit,
    PoissonBandit,
    RecordedBandit,
    ReplayBandit,
)
from ulmc.models import (
    CustomModel,
    GaussianLocation,
    Linear,
    Logistic,
    Network,
    ParametricModel,
    Poisson,
    Revenue,
)
from ulmc.policies.answers import Decision
from ulmc.policies.baselines import UCB, EpsilonGreedy, Uniform
from ulmc.policies.loading import load
from ulmc.policies.shared import SharedThompsonSampling
from ulmc.policies.thompson import ThompsonSampling
from ulmc.posterior.draws import Posterior
from ulmc.posterior.integration import Quadratic, integrate
from ulmc.posterior.sampling import sample
from ulmc.samplers import LMC, ULMC, Exact, Laplace
from ulmc.simulation import Policy, Run, simulate

if TYPE_CHECKING:
    from ulmc.evaluation import evaluate
    from ulmc.experiments.comparison import run
    from ulmc.experiments.sweeping import sweep
    from ulmc.logs import decide, fit
    from ulmc.reporting import report
    from ulmc.serving.service import Service

__version__ = VERSION

# These need pandas or SQLAlchemy, which take several times as long to import as all the rest.
_LAZY = {
    "Service": "ulmc.serving.service",
    "decide": "ulmc.logs",
    "evaluate": "ulmc.evaluation",
    "fit": "ulmc.logs",
    "report": "ulmc.reporting",
    "run": "ulmc.experiments.comparison",
    "sweep": "ulmc.experiments.sweeping",
}

__all__ = [
    "LMC",
    "UCB",
    "ULMC",
    "BernoulliBandit",
    "CustomModel",
    "Decision",
    "Environment",
    "EpsilonGreedy",
    "Exact",
    "GaussianBandit",
    "GaussianLocation",
    "LabelledBandit",
    "Laplace",
    "Linear",
    "LinearBandit",
    "Logistic",
    "LogisticBandit",
    "Network",
    "ParametricModel",
    "Poisson",
    "PoissonBandit",
    "Policy",
    "Posterior",
    "Quadratic",
    "RecordedBandit",
    "ReplayBandit",
    "Revenue",
    "Run",
    "Service",
    "SharedThompsonSampling",
    "ThompsonSampling",
    "Uniform",
    "decide",
    "evaluate",
    "fit",
    "integrate",
    "load",
    "report",
    "run",
    "sample",
    "simulate",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'ulmc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
