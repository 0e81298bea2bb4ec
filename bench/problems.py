"""Synthetic problems that several benchmarks share."""

import numpy as np
from scipy.special import expit

import ulmc
from common import Floats

STEP_SIZE, STEPS, BATCH = 0.5, 10, 10


def logistic_rows(rows: int, d: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Standard normal features, and clicks whose log-odds have an sd of about 1."""
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=d) / np.sqrt(d)
    X = rng.normal(size=(rows, d))
    return X, (rng.random(rows) < expit(X @ slopes)).astype(float)


def paper_problem(arms: int, d: int) -> tuple[Floats, Floats]:
    """Each arm's parameter, drawn from the prior, and its features, a random unit vector."""
    parameters, features = np.random.default_rng(0).normal(size=(2, arms, d))
    return parameters, features / np.linalg.norm(features, axis=1, keepdims=True)


def paper_regret(parameters: Floats, features: Floats, rounds: int) -> float:
    """Simulate the paper's policy with its minibatch sampler, and return the regret."""
    sampler = ulmc.ULMC(
        integrator="exponential",
        gradient="minibatch",
        precondition=False,
        step_size=STEP_SIZE,
        steps=STEPS,
        batch_size=BATCH,
    )
    policy = ulmc.ThompsonSampling(
        len(features),
        ulmc.GaussianLocation(),
        arm_features=features,
        sampler=sampler,
        temperature=1,
        explore=1,
        seed=0,
    )
    run = ulmc.simulate(ulmc.GaussianBandit(parameters, features), policy, rounds, seed=0)
    return float(run.regret[-1])
