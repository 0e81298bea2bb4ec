"""Encoding raw values as a row of features."""
