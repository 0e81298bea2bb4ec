"""Estimating from a log what other policies would have earned."""

from ulmc.evaluation.scoring import evaluate

__all__ = ["evaluate"]
