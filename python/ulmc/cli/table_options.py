"""The options that the commands which read a table share."""

import argparse
import os
from typing import Any

_COLUMN_OPTIONS = {
    "features": "use only these columns as features (default: all but ids and timestamps)",
    "ignore": "leave these columns out of the features",
    "categorical": "read these columns as levels even if they hold numbers",
}


def add_column_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose the features. Names are separated by spaces or commas."""
    for name, description in _COLUMN_OPTIONS.items():
        parser.add_argument(
            f"--{name}", nargs="*", action="extend", metavar="COLUMN", help=description
        )


def add_log_options(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Add the log and what `fit` and `evaluate` both need to know about it."""
    parser.add_argument(
        "log", metavar="LOG", help="a table: delimited text, JSON Lines, a workbook or Parquet"
    )
    parser.add_argument(
        "--arm", required=required, metavar="COLUMN", help="the arm that was played"
    )
    parser.add_argument("--reward", required=required, metavar="COLUMN", help="what it earned")
    parser.add_argument(
        "--propensity",
        metavar="COLUMN|NUMBER",
        help="the probability that the logging policy gave the arm that it played",
    )
    parser.add_argument(
        "--weight", metavar="COLUMN", help="how many decisions a row's reward is the mean of"
    )
    parser.add_argument(
        "--default-reward",
        type=float,
        metavar="NUMBER",
        help="the reward of a row that has none (default: skip the row)",
    )
    parser.add_argument("--minimize", action="store_true", help="the rewards are costs")
    add_column_options(parser)
    parser.add_argument(
        "--text", nargs="*", action="extend", metavar="COLUMN", help="split these into words"
    )
    parser.add_argument(
        "--items",
        metavar="FILE",
        help="a table with a row for each item, and its id in a column named as --arm is: "
        "the items then share one model",
    )
    parser.add_argument(
        "--model",
        type=str.lower,
        choices=["logistic", "poisson", "linear", "revenue", "network"],
        help="the reward family, or a network of it (default: inferred from the rewards)",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")


def log_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments that `fit` and `evaluate` share."""
    roles = ["arm", "reward", "propensity", "weight", "default_reward", "minimize"]
    names = [*roles, "policy", "model", "seed", "text", "items", *_COLUMN_OPTIONS]
    return {name: getattr(args, name) for name in names}


def check_output(path: str, *inputs: str | None) -> None:
    """Refuse, before any work, an output that has no folder or would replace an input."""
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
    if os.path.isfile(path) and any(os.path.samefile(path, other) for other in inputs if other):
        raise ValueError(f"cannot write {path}: it is also an input")
