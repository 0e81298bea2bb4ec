"""Learn a policy from a log of past decisions, and save it."""

import argparse

from ulmc.cli.table_options import add_log_options, check_output, log_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    parser.add_argument("--out", required=True, metavar="POLICY", help="the file to write")
    parser.add_argument("--propensity", metavar="COLUMN", help="checked, and not used as a feature")
    parser.add_argument("--policy", help="continue this saved policy, with its model and features")


def main(args: argparse.Namespace) -> None:
    from ulmc.logs import fit
    from ulmc.policies.tabular import Tabular
    from ulmc.tables.notices import counted

    check_output(args.out, args.log, args.items)
    policy = fit(args.log, **log_options(args))
    policy.save(args.out)
    family = type(Tabular(policy).model).__name__.lower()
    kind = "shared by the items" if args.items else f"with {counted(len(policy.arms), 'arm')}"
    print(f"Saved a {family} policy {kind} to {args.out}")
