"""Run every environment, policy and seed of a grid.

Run it again to resume. The exit status is 1 if any run failed.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("grid", metavar="GRID.toml", help="the environments, policies and seeds")
    add_sweep_options(parser)


def add_sweep_options(parser: argparse.ArgumentParser) -> None:
    """Add --out, and the choice of where the runs are done."""
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="local processes (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask scheduler at this address")


def main(args: argparse.Namespace) -> int:
    from ulmc.experiments.sweeping import final_regret, sweep

    table = sweep(args.grid, args.out, workers=args.workers, scheduler=args.scheduler)
    print(final_regret(table).to_string(index=False))
    return int(table["error"].notna().any())
