"""Sampling without a bandit."""
