"""Measure the CPU time and peak memory of `ulmc fit` on CSV logs with 20 features and 5 arms.

A million rows should take at most 12 times what 100,000 rows take.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import print_table, verdict

FEATURES, ARMS, BLOCK = 20, 5, 10_000


def write_log(path: Path, rows: int) -> None:
    """Write in blocks, as a child's peak memory starts from its parent's."""
    rng = np.random.default_rng(0)
    slopes = rng.normal(scale=FEATURES**-0.5, size=(ARMS, FEATURES))
    with path.open("w") as file:
        print(*(f"x{k}" for k in range(FEATURES)), "arm", "click", sep=",", file=file)
        for _ in range(rows // BLOCK):
            X, arms = rng.normal(size=(BLOCK, FEATURES)), rng.integers(ARMS, size=BLOCK)
            clicks = rng.logistic(size=BLOCK) < (X * slopes[arms]).sum(axis=1)
            np.savetxt(file, np.column_stack([X, arms, clicks]), fmt="%.6g", delimiter=",")


def measure(rows: int) -> tuple[float, float]:
    """Return the command's CPU seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder, "log.csv"), rows)
        options = ["--arm", "arm", "--reward", "click", "--out", "policy"]
        command = [sys.executable, "-m", "ulmc", "fit", "log.csv", *options]
        with subprocess.Popen(command, cwd=folder, stdout=sys.stderr) as child:
            _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit("ulmc fit failed")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    figures = zip(["CPU seconds", "Peak MiB"], measure(10**5), measure(10**6), strict=True)
    print_table(
        ["", "100,000 rows", "1,000,000 rows", "Ratio", "Met"],
        (
            [name, f"{few:,.1f}", f"{many:,.1f}", f"{many / few:.1f}", verdict(many <= 12 * few)]
            for name, few, many in figures
        ),
    )


if __name__ == "__main__":
    main()
