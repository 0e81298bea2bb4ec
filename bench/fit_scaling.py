"""Measure the CPU time and peak memory of `ulmc fit` and `ulmc evaluate` on large CSV logs.

The logs have 20 features. `fit` should take 6 s and 600 MB for a million rows of 5 arms, and
`evaluate` 15 s for 30,000 rows of 500 arms. Each figure is of the fastest of three runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import print_table

FEATURES, BLOCK = 20, 10_000
CASES = [("fit", 10**5, 5), ("fit", 10**6, 5), ("evaluate", 30_000, 500)]


def write_log(path: Path, rows: int, count: int) -> None:
    """Write in blocks, as a child's peak memory starts from its parent's."""
    rng = np.random.default_rng(0)
    slopes = rng.normal(scale=FEATURES**-0.5, size=(count, FEATURES))
    with path.open("w") as file:
        print(*(f"x{k}" for k in range(FEATURES)), "arm", "click", sep=",", file=file)
        for _ in range(rows // BLOCK):
            X, arms = rng.normal(size=(BLOCK, FEATURES)), rng.integers(count, size=BLOCK)
            clicks = rng.logistic(size=BLOCK) < (X * slopes[arms]).sum(axis=1)
            np.savetxt(file, np.column_stack([X, arms, clicks]), fmt="%.6g", delimiter=",")


def run(folder: str, *arguments: str) -> tuple[float, float]:
    """Return a Python process's CPU seconds and peak MB."""
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=sys.stderr) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    unit = 1 if sys.platform == "darwin" else 2**10
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6


def measure(command: str, rows: int, arms: int) -> list[str]:
    own = ["--out", "policy"] if command == "fit" else ["--propensity", f"1/{arms}"]
    ours = ["-m", "ulmc", command, "log.csv", "--arm", "arm", "--reward", "click", *own]
    reading = ["-c", "import pandas; pandas.read_csv('log.csv')"]
    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder, "log.csv"), rows, arms)
        (seconds, peak), (peer, _) = (
            min(run(folder, *x) for _ in range(3)) for x in (ours, reading)
        )
    return [
        command,
        f"{rows:,}",
        str(arms),
        f"{seconds:.1f}",
        f"{seconds / peer:.1f}",
        f"{peak:,.0f}",
    ]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    header = ["Command", "Rows", "Arms", "CPU seconds", "Times pandas.read_csv", "Peak MB"]
    print_table(header, (measure(*case) for case in CASES))


if __name__ == "__main__":
    main()
