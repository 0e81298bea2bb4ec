"""Estimate from a log what other policies would have earned.

Compares the logging policy, the uniform one, and either --policy or ours, fitted for each fifth of
the log on two other fifths. LOG may be a service's URL, which needs no column named.
"""

import argparse
import json

from ulmc.cli.table_options import add_log_options, log_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser, required=False)
    parser.add_argument(
        "--propensity",
        metavar="COLUMN",
        help="the probability that the logging policy gave the arm that it played",
    )
    parser.add_argument("--policy", help="a saved policy that has not learned from this log")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def main(args: argparse.Namespace) -> None:
    from ulmc.evaluation import evaluate

    evaluation = evaluate(args.log, **log_options(args))
    print(json.dumps(evaluation.to_dict(), indent=2) if args.json else evaluation)
