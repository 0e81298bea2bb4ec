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
    for name, meaning in _COLUMN_OPTIONS.items():
        parser.add_argument(f"--{name}", nargs="*", action="extend", metavar="COLUMN", help=meaning)


def add_description(parser: argparse.ArgumentParser) -> None:
    """Add the options that say what a log's columns mean. A service's URL needs none."""
    parser.add_argument("--arm", metavar="COLUMN", help="the arm that was played")
    parser.add_argument("--reward", metavar="COLUMN", help="what it earned")
    parser.add_argument(
        "--propensity",
        metavar="COLUMN|NUMBER",
        help='the probability that the played arm had; "observed" for a fixed, uneven split',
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
    parser.add_argument(
        "--out-of", metavar="COLUMN", help="how many decisions a row's reward is the total of"
    )
    parser.add_argument(
        "--success",
        nargs="*",
        action="extend",
        metavar="WORD",
        help="the words that are a reward of 1; with none, any filled cell is",
    )
    parser.add_argument("--time", metavar="COLUMN", help="when it happened")
    parser.add_argument("--since", metavar="TIME", help="only the rows from this time on")
    parser.add_argument("--until", metavar="TIME", help="only the rows before this time")


def add_unit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unit", metavar="COLUMN", help="a user's id, or another whose rows are not independent"
    )


def add_amounts(parser: argparse.ArgumentParser) -> None:
    for name, meaning in (("values", "a reward's worth (default: 1)"), ("costs", "what it costs")):
        parser.add_argument(
            f"--{name}", nargs="+", action="extend", metavar="ARM=NUMBER", help=f"by arm: {meaning}"
        )


def amounts(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments `values` and `costs`, with the arms as text."""
    given = {name: getattr(args, name) for name in ("values", "costs")}
    return {name: numbers_by_name(name, pairs) for name, pairs in given.items() if pairs}


def numbers_by_name(flag: str, pairs: list[str]) -> dict[str, float]:
    """Parse the NAME=NUMBER pairs of the option `--flag`."""
    found = {}
    for pair in pairs:
        name, equals, number = pair.rpartition("=")
        try:
            found[name] = float(number if equals else "")  # Without "=", this raises.
        except ValueError:
            example = "dollars=0.001" if flag == "limits" else "hat=4.99"
            raise ValueError(f"--{flag} takes pairs like {example}, not {pair!r}") from None
    return found


def description(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options that `add_description` adds, as keyword arguments."""
    columns = ["arm", "reward", "propensity", "weight", "out_of", "time"]
    others = ["success", "default_reward", "minimize", "since", "until"]
    return {name: getattr(args, name) for name in columns + others}


def add_log_options(parser: argparse.ArgumentParser) -> None:
    """Add the log and what `fit` and `evaluate` both need to know about it."""
    parser.add_argument(
        "log",
        metavar="LOG",
        help="delimited text, JSON Lines, a workbook, Parquet or a service's URL",
    )
    add_description(parser)
    parser.add_argument("--slot", metavar="COLUMN", help="the row's place on its slate")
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
    parser.add_argument("--seed", type=int, help="the random seed, which a fitted policy keeps")


def log_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments that `fit` and `evaluate` share."""
    names = ["policy", "model", "text", "items", "slot", *_COLUMN_OPTIONS]
    if args.seed is not None:
        names.append("seed")
    return description(args) | {name: getattr(args, name) for name in names}


def check_output(path: str, *inputs: str | None) -> None:
    """Refuse, before any work, an output that has no folder or would replace an input."""
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
    files = (other.removeprefix("sqlite:///") for other in inputs if other)
    if os.path.isfile(path) and any(os.path.exists(x) and os.path.samefile(path, x) for x in files):
        raise ValueError(f"cannot write {path}: it is also an input")
