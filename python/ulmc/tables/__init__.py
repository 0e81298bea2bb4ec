"""Reading users' tables, and choosing their columns."""

from ulmc.tables.problems import labelled_table, recorded_rewards
from ulmc.tables.rewards import FAMILIES, infer_model

__all__ = ["FAMILIES", "infer_model", "labelled_table", "recorded_rewards"]
