"""Time every public call, route and command on a small and a large input, beside a yardstick.

A yardstick does simpler work on the same input, so a ratio above 1 is no fault by itself. Compare
it with the ratios of similar calls, and with its own at the other size.

`ulmc reproduce` is left out: it is a sweep, and takes minutes.
"""

import logging
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

import survey_calls as calls
import survey_inputs
import survey_services as services
import ulmc
from common import Rows, command_line, print_table
from survey_inputs import ROLES, Case, Inputs

Part = Callable[[Inputs], Iterator[Case]]

PARTS: list[Part] = [
    *(calls.policies, calls.shared, calls.files, calls.sampling),
    *(calls.simulations, calls.experiments, calls.formats, calls.logs),
    *(services.service, services.routes, services.commands),
]
SIZES = {"small": survey_inputs.small, "large": survey_inputs.large}
# A quick call is repeated for so many seconds. Another process's clock ticks ten times in them.
LEAST_SECONDS = 0.1


def others_seconds() -> float:
    """Return the CPU time of all the processes that this one has started, ended or not."""
    others = 0.0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            others += sum(child.cpu_times()[:4])  # Its own, and those of its ended children.
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return others + ended.ru_utime + ended.ru_stime


def seconds_of(call: Callable[[], object]) -> float:
    """Return a call's mean CPU time. The first call only warms up, unless it is a long one."""
    spent = _mean_seconds(call, 0)
    return spent if spent > 3 * LEAST_SECONDS else _mean_seconds(call, LEAST_SECONDS)


def _mean_seconds(call: Callable[[], object], duration: float) -> float:
    others = others_seconds()
    start = time.process_time()
    end = time.perf_counter() + duration
    count = 0
    while count == 0 or time.perf_counter() < end:
        call()
        count += 1
    own = time.process_time() - start
    return (own + others_seconds() - others) / count


def timings(part: Part, sizes: dict[str, Inputs]) -> Rows:
    for size, inputs in sizes.items():
        # Cases that share a yardstick share its time too.
        timed: dict[Callable[[], object], float] = {}
        for case in part(inputs):
            if case.yardstick not in timed:
                timed[case.yardstick] = seconds_of(case.yardstick)
            theirs = timed[case.yardstick]
            ours = seconds_of(case.call)
            figures = f"{ours * 1e3:,.3f}", case.yardstick_name, f"{theirs * 1e3:,.3f}"
            yield [case.name, size, *figures, f"{ours / theirs:,.1f}"]


def warm_up(folder: Path) -> None:
    """Import what the library loads only on first use, so that no case pays for it."""
    path = survey_inputs.small(folder).csv
    ulmc.evaluate(path, **ROLES)
    ulmc.report(path, **ROLES)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = command_line(__doc__, parts)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    args = parser.parse_args()
    threadpool_limits(1)
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        warm_up(Path(folder))
        sizes = {size: SIZES[size](Path(tempfile.mkdtemp(dir=folder))) for size in args.sizes}
        for name in args.only:
            header = [name.capitalize(), "Size", "CPU ms", "Yardstick", "Its CPU ms", "Ratio"]
            print_table(header, timings(parts[name], sizes))


if __name__ == "__main__":
    main()
