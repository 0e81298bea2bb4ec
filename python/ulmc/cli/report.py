"""Say what an experiment has shown, in a way that holds however often you look.

With no --arm, each file or sheet is an arm. A service's URL needs no column named.
"""

import argparse
import json

from ulmc.cli import table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="a table, a table for each arm, or a service's URL")
    table_options.add_roles(parser)
    table_options.add_unit(parser)
    table_options.add_amounts(parser)
    add("--control", metavar="ARM", help="what the other arms are compared with")
    add("--alpha", type=float, default=0.05, help="the chance of a false verdict (default: 0.05)")
    table_options.add_list(parser, "--ignore", "COLUMN", "do not check these by arm")
    meaning = "show who gets which arm, and the lifts, for each value of these"
    table_options.add_list(parser, "--by", "COLUMN", meaning)
    add("--out", metavar="FILE", help="write the report as an HTML page")
    add("--json", action="store_true", help="print it as JSON")


def main(args: argparse.Namespace) -> None:
    from ulmc.reporting import report
    from ulmc.support.files import is_standard_output

    if args.out:
        table_options.check_output(args.out, *args.logs)
    if args.arm is not None and len(args.logs) > 1:
        raise ValueError("give one log with --arm, or a file for each arm without it")
    log = args.logs if len(args.logs) > 1 else args.logs[0]
    found = report(log, **table_options.keywords(report, args))
    if args.out:
        found.save(args.out)
    if not (args.out and is_standard_output(args.out)):
        print(json.dumps(found.to_dict(), indent=2) if args.json else found)
