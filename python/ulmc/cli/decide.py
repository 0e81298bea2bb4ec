"""Draw an arm for each row of a table, and write it with its probability as CSV."""

import argparse
import csv
import sys
from contextlib import nullcontext
from functools import lru_cache

from ulmc.cli.table_options import add_amounts, add_list, check_output, keywords
from ulmc.support.files import atomic_write


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", metavar="POLICY", help="a saved policy, which is not changed")
    add("contexts", metavar="CONTEXTS", help="a table with the policy's features")
    add("--items", metavar="FILE", help="what a shared policy chooses among")
    add("--arm", metavar="COLUMN", help="the items' ids, for a policy that fit did not make")
    add_list(parser, "--keep", "COLUMN", "copy these, such as an id")
    add("--eligible", metavar="COLUMN", help="the arms that each row may get, as in a|b")
    add_amounts(parser)
    add("--k", "-k", type=int, help="write a slate of so many arms for each row")
    add("--out", metavar="FILE", help="write here instead of to standard output")
    add(
        "--floor",
        type=float,
        metavar="SHARE",
        help="spread this share of the probability evenly (default: 0.001)",
    )
    add(
        "--seed",
        type=int,
        help="repeat the same draws for the same policy and contexts (default: draw afresh)",
    )


def main(args: argparse.Namespace) -> None:
    from ulmc.logs import decide
    from ulmc.tables.labels import escaped

    if args.out:
        check_output(args.out, args.policy, args.contexts, args.items)
    decisions = decide(args.policy, args.contexts, **keywords(decide, args))
    # Cells often repeat, as the arms do, so the escaping is cached.
    cached_escape = lru_cache(2**16)(escaped)
    for name in decisions.select_dtypes(exclude="number"):
        cells = decisions[name].astype(object)
        decisions[name] = cells.map(lambda cell: cached_escape(str(cell)), na_action="ignore")
    decisions = decisions.rename(columns=escaped)
    # The writer quotes a line feed by itself, but not a lone carriage return.
    texts = [
        decisions.columns,
        *(cells for _, cells in decisions.select_dtypes(exclude="number").items()),
    ]
    has_carriage_return = any("\r" in str(cell) for cells in texts for cell in cells.unique())
    quoting = csv.QUOTE_NONNUMERIC if has_carriage_return else csv.QUOTE_MINIMAL
    with atomic_write(args.out) if args.out else nullcontext(sys.stdout) as file:
        decisions.to_csv(file, index=False, quoting=quoting, lineterminator="\n")
