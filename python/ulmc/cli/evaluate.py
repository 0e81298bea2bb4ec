"""Estimate from a log what other policies would have earned.

Compares the logging policy, the uniform one, each single arm if there are few, and either --policy
or ours, fitted for each fifth of the log on two other fifths. LOG may be a service's URL, which
needs no column named.
"""

import argparse
import json
import os
import re
import sys
from importlib.machinery import PathFinder
from typing import Any

from ulmc.cli.table_options import (
    add_amounts,
    add_log_options,
    add_unit,
    amounts,
    check_output,
    log_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    parser.add_argument("--slate", metavar="COLUMN", help="the page that the row was shown on")
    add_unit(parser)
    add_amounts(parser)
    parser.add_argument("--policy", help="a saved policy that has not learned from this log")
    parser.add_argument(
        "--policies",
        nargs="+",
        action="extend",
        metavar="[NAME=]RULE",
        help="more to compare: an arm, a saved policy, or module:function of the contexts",
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument(
        "--plot", metavar="FILE", help="draw the intervals in this .png, .pdf or .svg file"
    )


def main(args: argparse.Namespace) -> None:
    from ulmc.evaluation import evaluate
    from ulmc.support import plots

    if args.plot:
        plots.check_path(args.plot)
        check_output(args.plot)
    rules = None if args.policies is None else dict(map(_named_rule, args.policies))
    if rules is not None and len(rules) < len(args.policies):
        raise ValueError("two of --policies have one name")
    options = amounts(args) | log_options(args)
    evaluation = evaluate(args.log, policies=rules, unit=args.unit, slate=args.slate, **options)
    if args.plot:
        table = evaluation.estimates.xs("dr", level="estimator")
        page, axes = plots.interval_plot(table["value"], table["low"], table["high"])
        axes.axvline(table["value"]["logging"], color="grey", linestyle=":")
        axes.set_title("Doubly robust estimates")
        plots.save(page, args.plot)
    print(json.dumps(evaluation.to_dict(), indent=2) if args.json else evaluation)


def _named_rule(given: str) -> tuple[str, Any]:
    """Return the name and the rule that `[NAME=]RULE` gives: an arm, a file or a function."""
    from ulmc.experiments import imports

    name = ""
    rule = given
    if "=" in given:
        name, _, rule = given.partition("=")
    # An arm may have a colon too, so this names a function only if its package exists.
    match = re.fullmatch(r"(?P<package>\w+)[\w.]*:[\w.]+", rule)
    package = match["package"] if match else None
    folders = [os.getcwd(), *sys.path]
    if package and not imports.is_library(package) and PathFinder.find_spec(package, folders):
        imports.look_in(folders[:1], [rule])
        found = imports.find(rule)
        if callable(found):
            found = imports.reported(f"{rule} failed")(found)
        return name or rule, found
    return name or (rule if os.path.isfile(rule) else f"always {rule}"), rule
