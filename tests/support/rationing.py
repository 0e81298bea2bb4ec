"""A simulated choice among four models, of which the better ones cost more or refuse more."""

import numpy as np
from scipy.optimize import linprog

import ulmc

KINDS = ("easy", "hard")
# A row for each kind of request, and a column for each arm.
QUALITY = np.array([[0.6, 0.75, 0.9, 0.85], [0.15, 0.45, 0.9, 0.8]])
DOLLARS = np.array([[1, 3, 20, 6], [2, 6, 40, 12]]) * 1e-4
REFUSALS = np.array([[0.0, 0.01, 0.01, 0.15], [0.0, 0.02, 0.01, 0.3]])
LIMITS = {"dollars": 0.0008, "refusals": 0.05}


def policy(limits=LIMITS, seed=0):
    return ulmc.ThompsonSampling(4, ulmc.Logistic(), limits=limits, seed=seed)


def run(learner, rounds, seed=0, batch=1, reported=1.0):
    """Return each round's expected quality, dollars and refusals."""
    rng = np.random.default_rng(seed)
    found = []
    for _ in range(rounds // batch):
        kinds = rng.integers(2, size=batch)
        contexts = [{"kind": KINDS[kind]} for kind in kinds]
        arms = [learner.decide(context).arm for context in contexts]
        means = QUALITY[kinds, arms], DOLLARS[kinds, arms], REFUSALS[kinds, arms]
        used = {
            "dollars": means[1] * rng.gamma(10, 0.1, batch),
            "refusals": rng.random(batch) < means[2],
        }
        is_lost = rng.random(batch) > reported
        usages = {name: np.where(is_lost, np.nan, used[name]) for name in learner.limits or ()}
        learner.update_many(arms, rng.random(batch) < means[0], contexts, usages=usages)
        found.append(np.column_stack(means))
    return np.concatenate(found)


def optimum(dollars, refusals):
    """Return the best mean quality within the limits, by the linear programme."""
    usage = np.stack([DOLLARS.ravel(), REFUSALS.ravel()]) / 2
    one_each = np.kron(np.eye(2), np.ones(4))
    return -linprog(-QUALITY.ravel() / 2, usage, [dollars, refusals], one_each, [1, 1]).fun
