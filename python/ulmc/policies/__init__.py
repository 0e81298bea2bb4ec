"""Policies, and saving them."""
