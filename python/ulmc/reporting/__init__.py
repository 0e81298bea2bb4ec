"""What an experiment has shown so far, in a way that holds however often one looks."""

from ulmc.reporting.reporting import report

__all__ = ["report"]
