"""Learning from a log of past decisions, and deciding for a table of contexts."""

from ulmc.logs.deciding import decide
from ulmc.logs.fitting import fit

__all__ = ["decide", "fit"]
