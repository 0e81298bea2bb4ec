"""Playing a policy against an environment, and its regret."""

from ulmc.simulation.loop import Policy, Run, simulate

__all__ = ["Policy", "Run", "simulate"]
