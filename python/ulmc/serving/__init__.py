"""Decisions, rewards and published policies in a database."""
