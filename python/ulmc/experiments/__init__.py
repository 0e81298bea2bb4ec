"""Comparisons of policies: one-off runs, sweeps over grids, and the paper's experiments."""
