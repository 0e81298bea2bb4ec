"""Learn a service's decisions whose wait is over, and publish the policy to its workers."""

import argparse
import logging
import time
from contextlib import ExitStack


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="the database, such as sqlite:///service.db")
    parser.add_argument(
        "--every", type=float, metavar="SECONDS", help="go on, and outlast a database that is down"
    )


def main(args: argparse.Namespace) -> None:
    from ulmc.serving.service import Service
    from ulmc.support import checks
    from ulmc.tables.notices import counted

    if args.every is not None:
        checks.number("--every", checks.positive("--every", args.every), high=1e9)
    with ExitStack() as stack:
        service = None
        while True:
            try:
                service = service or stack.enter_context(Service(args.url))
                learned = service.learn()
                if learned or args.every is None:
                    print(f"Learned {counted(learned, 'decision')}", flush=True)
            except ConnectionError as error:
                # A closed standard output is a ConnectionError too, and must end the loop.
                if args.every is None or isinstance(error, BrokenPipeError):
                    raise
                logging.getLogger("ulmc").warning(f"warning: {error}")
            if args.every is None:
                return
            time.sleep(args.every)
