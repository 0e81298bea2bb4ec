"""Reading users' tables, and choosing their columns."""
