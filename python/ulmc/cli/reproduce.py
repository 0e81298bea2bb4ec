"""Run the paper's experiments, and write their figures, their CSVs and a report.

Run it again to resume.
"""

import argparse

from ulmc.cli.sweep import add_sweep_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sweep_options(parser)
    parser.add_argument("--quick", action="store_true", help="use fewer seeds and rounds")
    parser.add_argument(
        "--ratings",
        metavar="FILE",
        help="also run the restaurant experiment on this table's columns restaurant and rating",
    )


def main(args: argparse.Namespace) -> None:
    from ulmc.reproduction.writing import reproduce

    where = {"workers": args.workers, "scheduler": args.scheduler}
    print(reproduce(args.out, quick=args.quick, ratings=args.ratings, **where))
