"""Bandit problems for `simulate`."""

from ulmc.environments.gaussian import GaussianBandit
from ulmc.environments.protocol import Environment
from ulmc.environments.recorded import LabelledBandit, RecordedBandit
from ulmc.environments.replay import ReplayBandit
from ulmc.environments.synthetic import BernoulliBandit, LinearBandit, LogisticBandit, PoissonBandit

__all__ = [
    "BernoulliBandit",
    "Environment",
    "GaussianBandit",
    "LabelledBandit",
    "LinearBandit",
    "LogisticBandit",
    "PoissonBandit",
    "RecordedBandit",
    "ReplayBandit",
]
