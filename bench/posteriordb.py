"""Compare `sample`, at 4 chains of 2,000 draws, with the reference posteriors of posteriordb.

Every mean should be within 0.1 reference sd, and every sd within 6%. The cases are those of
Magnusson, Bürkner and Vehtari, https://github.com/stan-dev/posteriordb.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

import ulmc
from common import print_table, verdict
from support.exact import Moments


def compare(folder: Path, case: dict[str, Any]) -> list[str]:
    table = np.loadtxt(folder / f"{case['name']}.csv.gz", delimiter=",", skiprows=1)
    # A case that has an intercept has a column of ones.
    prior = {"prior_mean": case["prior_mean"], "prior_sd": case["prior_sd"], "intercept": False}
    linear = case["family"] == "linear"
    model = ulmc.Linear(noise_sd=case["noise_sd"], **prior) if linear else ulmc.Logistic(**prior)
    start = time.perf_counter()
    posterior = ulmc.sample(model, table[:, :-1], table[:, -1], draws=2000, chains=4, seed=0)
    seconds = time.perf_counter() - start
    exact = Moments(np.array(case["mean"]), np.diag(case["sd"]) ** 2)
    mean_error, sd_error = exact.errors(posterior.draws)
    return [
        case["name"],
        case["family"],
        f"{case['condition_number']:.0e}",
        f"{mean_error:.3f}",
        f"{sd_error:.1%}",
        f"{posterior.summary()['ess'].min():,.0f}",
        f"{seconds:.2f}",
        verdict(mean_error <= 0.1 and sd_error <= 0.06),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posteriors", type=Path, help="the folder of cases.json and its tables")
    folder = parser.parse_args().posteriors
    print_table(
        ["Case", "Family", "Condition", "Mean error", "sd error", "Least ESS", "Seconds", "Met"],
        (compare(folder, case) for case in json.loads((folder / "cases.json").read_text())),
    )


if __name__ == "__main__":
    main()
