"""Comparisons of policies: one-off runs, and sweeps over grids."""
