"""The way from raw values to a row of features."""
