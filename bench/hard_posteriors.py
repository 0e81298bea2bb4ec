"""Compare draws from posteriors that are far from Gaussian with a long, exact HMC run.

A cell is the largest error of a mean, in posterior sds, then the largest relative error of an sd,
over the coefficients and ten rows' linear predictors. A star marks a warning about diagnostics.
"""

import argparse
import pickle
import warnings
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer

import ulmc
from common import Floats, print_table
from labelled import standardised
from support import hard
from support.exact import Moments, Regression

Method = Callable[[Regression], Floats]
METHODS: dict[str, tuple[Method, float, float]] = {
    "`sample`": (hard.sampled, 0.12, 0.10),
    "policy, one batch": (partial(hard.from_policy, row_by_row=False), 0.25, 0.20),
    "policy, row by row": (partial(hard.from_policy, row_by_row=True), 0.25, 0.20),
    "Laplace": (partial(hard.sampled, sampler=ulmc.Laplace()), 0.12, 0.10),
}


def reference(case: Regression, cache: Path | None) -> Moments:
    if cache is None:
        return case.hamiltonian(draws=1500)
    path = cache / f"{zlib.crc32(pickle.dumps(case)):08x}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, *reference(case, None))
    with np.load(path) as arrays:
        return Moments(*arrays.values())


def cells(case: Regression, exact: Moments) -> list[str]:
    found = []
    for draw, mean_limit, sd_limit in METHODS.values():
        with warnings.catch_warnings(record=True, action="always") as warned:
            mean_error, sd_error = exact.errors(draw(case), case.Z[:10])
        cell = f"{mean_error:.2f}, {sd_error:.0%}" + (r"\*" if warned else "")
        found.append(cell if mean_error <= mean_limit and sd_error <= sd_limit else f"**{cell}**")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the references")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    args = parser.parse_args()
    # Wolberg, Street and Mangasarian's Wisconsin diagnostic data: 569 rows, 30 features.
    X, y = load_breast_cancer(return_X_y=True)
    cases = hard.CASES | hard.cases({"breast cancer": ("Logistic", standardised(X), y * 1.0)})
    print("Bold cells are beyond the limits in the header.\n")
    print_table(
        ["Posterior", *(f"{name} ({mean}, {sd:.0%})" for name, (_, mean, sd) in METHODS.items())],
        (
            [name, *cells(case, reference(case, args.cache))]
            for name, case in cases.items()
            if args.only in name
        ),
    )


if __name__ == "__main__":
    main()
