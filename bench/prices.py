"""Prices on a grid, and doses of warfarin beside Vowpal Wabbit's CATS."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from vowpalwabbit import Workspace

import ulmc
from common import Rows, cpu_seconds, mean_and_error, run_on_data
from rounds import as_text
from support import demand

SEEDS = 10
ROUNDS = 5000
DOSES = np.arange(7, 92, 3.5)


def prices(_: Path) -> Rows:
    for curve in demand.CURVES:
        policies = [ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=s) for s in range(SEEDS)]
        shares = [demand.sell(policy, curve, ROUNDS, s) for s, policy in enumerate(policies)]
        covered = np.mean([demand.coverage(policy, curve) for policy in policies])
        found = f"{np.mean(shares):.0%}, and {min(shares):.0%} at worst; {covered:.0%} covered"
        yield [f"share of the best profit, {curve}", found]


def ours(patients: list[dict[str, Any]], right: list[float], seed: int = 0) -> float:
    policy = ulmc.SharedThompsonSampling(ulmc.Linear(), seed=seed)
    doses = policy.catalogue([{"dose": dose} for dose in DOSES.tolist()])
    errors = []
    for patient, best in zip(patients, right, strict=True):
        chosen = doses[policy.decide(doses, context=patient).arm]
        errors.append(abs(chosen["dose"] - best))
        policy.update(chosen, -errors[-1], context=patient)
    return float(np.mean(errors))


def cats(patients: list[dict[str, Any]], right: list[float], options: str) -> float:
    bounds = f"--min_value {DOSES[0]} --max_value {DOSES[-1]}"
    workspace = Workspace(f"{options} {bounds} --quiet")
    errors = []
    for patient, best in zip(patients, right, strict=True):
        features = as_text(patient)
        dose, density = workspace.predict(f"ca | {features}")
        errors.append(abs(dose - best))
        workspace.learn(f"ca {dose}:{errors[-1] / np.ptp(DOSES)}:{density} | {features}")
    return float(np.mean(errors))


def doses(folder: Path) -> Rows:
    frame = pd.read_csv(folder / "warfarin.csv.gz").sample(frac=1, random_state=0)
    right = frame.pop("dose").tolist()
    patients = [row.dropna().to_dict() for _, row in frame.iterrows()]
    errors = np.array([ours(patients, right, seed) for seed in range(SEEDS)])
    yield ["error of a dose", mean_and_error(errors, 1)]
    settings = product((4, 8, 16, 32), (2, 5, 10), (0.01, 0.05), ("", "--coin"))
    tried = [f"--cats {n} --bandwidth {h} --epsilon {e} {rule}" for n, h, e, rule in settings]
    error, options = min((cats(patients, right, options), options) for options in tried)
    yield [f"CATS, the best of {len(tried)} settings ({options})", f"{error:.1f}"]
    fixed = min(np.abs(dose - np.array(right)).mean() for dose in DOSES)
    yield ["the best fixed dose, in hindsight", f"{fixed:.1f}"]
    seconds = cpu_seconds(lambda: ours(patients, right))
    theirs = cpu_seconds(lambda: cats(patients, right, options))
    yield ["µs a dose; CATS", f"{seconds / len(right) * 1e6:.0f}; {theirs / len(right) * 1e6:.0f}"]


if __name__ == "__main__":
    run_on_data(__doc__, "warfarin.csv.gz", prices, doses)
