"""The paper's bandit experiments. Each function's docstring goes into the report."""

import math
from typing import Any

import pandas as pd

from ulmc.experiments.jobs import Settings
from ulmc.reproduction.panels import Panel, Runner

STANDARD: Settings = {"kind": "gaussian"}
EXACT: dict[str, Settings] = {"exact": {"kind": "exact"}}
_MINIBATCH: Settings = {"gradient": "minibatch", "batch_size": 10}
TRIED_STEPS = [0.01, 0.03, 0.1, 0.3, 1.0]


def underdamped(dimension: int = 10, **settings: Any) -> Settings:
    """The paper's sampler with its theoretical step, h = 1/√d, and 10 gradients a round."""
    return {"kind": "paper", "step_size": dimension**-0.5, "steps": 10} | settings


def _overdamped(dimension: int = 10, **settings: Any) -> Settings:
    plain = {"kind": "lmc", "gradient": "full", "precondition": False}
    return plain | {"step_size": 1 / dimension, "steps": 10} | settings


def _contest(dimension: int = 10, **settings: Any) -> dict[str, Settings]:
    """Exact Thompson sampling, and the Langevin samplers at equal numbers of gradients."""
    prior = {key: value for key, value in settings.items() if key.startswith("prior")}
    return {
        "exact": {"kind": "exact", **prior},
        "underdamped": underdamped(dimension, **settings),
        "overdamped": _overdamped(dimension, **settings),
        "overdamped, tuned": _overdamped(step_size=TRIED_STEPS, **settings),
    }


def regret(runner: Runner) -> list[Panel]:
    """Regret on the standard problem

    10 arms, d = 10. The paper claims that underdamped Thompson sampling matches the exact one,
    with full or minibatch gradients, and beats the overdamped one.
    """
    panels = []
    for name, settings in {"full": {}, "minibatch": _MINIBATCH}.items():
        tuned = underdamped(step_size=TRIED_STEPS, **settings)
        policies = _contest(**settings) | {"underdamped, tuned": tuned, "UCB": {"kind": "ucb"}}
        values = runner.regret(f"regret-{name}", STANDARD, policies, seeds=100)
        panels.append(Panel(f"{name.capitalize()} gradients", values))
    return panels


def dimension(runner: Runner) -> list[Panel]:
    """Dimension

    Every sampler gets √(d/10) gradients a round, or d/10, for 500 rounds in the full run. The
    paper claims that the underdamped sampler needs only the first, and the overdamped the second.
    """
    panels = []
    for name, growth, power in [("root", "√d", 0.5), ("linear", "d", 1.0)]:
        values = [
            runner.regret(
                f"dimension-{name}-{d}",
                STANDARD | {"dimension": d},
                _contest(d, steps=math.ceil((d / 10) ** power)),
                seeds=24,
                rounds=500,
                x="dimension",
            )
            for d in (10, 30, 100, 300, 1000)
        ]
        panels.append(Panel(f"Steps growing like {growth}", pd.concat(values), "d", log="x"))
    return panels


def settings(runner: Runner) -> list[Panel]:
    """The sampler's settings

    One setting changes at a time. The step diverges once h u L_n passes about twice the friction,
    so a fixed noise amplitude u stops at 0.005, and friction is varied at h = 0.1.
    """
    steps = [*TRIED_STEPS, 1.8]
    frictions: Settings = {"step_size": 0.1, "friction": [0.1, 1, 2, 5, 10]}
    studies = {
        "step_size": {
            "underdamped": underdamped(step_size=steps),
            "overdamped": _overdamped(step_size=steps),
        },
        "steps": _contest(steps=[1, 2, 5, 10, 30]),
        "batch_size": _contest(gradient="minibatch", batch_size=[1, 3, 10, 30]),
        "noise_amplitude": {
            "underdamped": underdamped(noise_amplitude=[1e-5, 1e-4, 1e-3, 5e-3]),
            "underdamped, u = 1/L_n": underdamped(),
        },
        "friction": {
            "underdamped": underdamped(**frictions),
            "underdamped, minibatch": underdamped(**frictions, **_MINIBATCH),
        },
    }
    symbols = dict(zip(studies, "hIkuγ", strict=True))
    panels = []
    for key, policies in studies.items():
        values = runner.regret(f"settings-{key}", STANDARD, EXACT | policies, seeds=40, x=key)
        panels.append(Panel(key.replace("_", " ").capitalize(), values, symbols[key], log="x"))
    return panels


def priors(runner: Runner) -> list[Panel]:
    """Priors and smoothing

    The parameters are drawn from the good prior. Smoothing adds noise of variance 1/(ρ L_n) to
    each draw. The proofs need 1/ρ = 80 for exact and 3,328 for approximate sampling.
    """
    choices: dict[str, tuple[str, Settings]] = {
        "good": ("N(0, 1)", {}),
        "misplaced": ("N(3, 1)", {"prior_mean": 3.0}),
        "flat": ("N(0, 100²)", {"prior_sd": 100.0}),
    }
    panels = []
    for name, (law, prior) in choices.items():
        values = runner.regret(f"priors-{name}", STANDARD, _contest(**prior), seeds=60)
        panels.append(Panel(f"{name.capitalize()} prior, {law}", values))
    policies = EXACT | {
        "underdamped": underdamped(),
        "smoothed, ρ = 1": underdamped(smoothing=True),
        "smoothed, the proofs' ρ": underdamped(smoothing=True, temperature=8 * (256 + 16 * 10)),
        "exact, the proofs' ρ": {"kind": "exact", "temperature": 8 * 10},
    }
    values = runner.regret("priors-smoothing", STANDARD, policies, seeds=60)
    return [*panels, Panel("Smoothing", values, log="y")]


def long_run(runner: Runner) -> list[Panel]:
    """Long runs and ill-conditioned problems

    The noise of a plain minibatch does not shrink as observations arrive, whereas that of the
    control variate does, and on Gaussian arms is zero. Batches have 16 rows, and h = 0.5. The five
    Gaussian arms use the paper's sampler; the five logistic ones have contexts, and use one step of
    the default. The lower panels have noise variances from 1 to κ, and default step sizes.
    """
    batches: dict[str, Settings] = {
        "plain minibatch": {"gradient": "minibatch", "batch_size": 16},
        "control variate": {"gradient": "control_variate", "batch_size": 16},
    }
    textbook: Settings = {"kind": "ulmc", "temperature": 1.0, "explore": 1.0}
    gaussian = EXACT | {"full gradients": underdamped(step_size=0.5)}
    gaussian |= {name: underdamped(step_size=0.5, **batch) for name, batch in batches.items()}
    logistic = {"default sampler": textbook} | {
        name: textbook | batch | {"step_size": 0.5, "steps": 1} for name, batch in batches.items()
    }
    panels = []
    for kind, policies, rounds in [("gaussian", gaussian, 40_000), ("logistic", logistic, 20_000)]:
        environment = {"kind": kind, "arms": 5}
        values = runner.regret(f"long-{kind}", environment, policies, seeds=24, rounds=rounds)
        panels.append(Panel(f"{kind.capitalize()} arms", values))
    samplers: dict[str, Settings] = EXACT | {
        "default, 1 step": {"kind": "ulmc", "steps": 1},
        "paper's, 1 step": {"kind": "paper", "steps": 1},
        "paper's, steps ∝ κ": {"kind": "paper"},
    }
    for kappa in (1, 100):
        values = runner.regret(
            f"condition-{kappa}", STANDARD | {"condition": kappa}, samplers, seeds=60
        )
        panels.append(Panel(f"κ = {kappa}", values))
    return panels


def restaurants(runner: Runner) -> list[Panel]:
    """Restaurants

    Each round draws one of the chosen restaurant's recorded ratings. The model is linear, with a
    learned level and noise. As d = 1, the theoretical steps are h = 1.
    """
    ratings = {"kind": "recorded", "model": "linear"} | runner.ratings
    others = {"default": "ulmc", "UCB": "ucb", "ε-greedy": "epsilon-greedy"}
    policies = _contest(1) | {name: {"kind": kind} for name, kind in others.items()}
    return [Panel("Restaurant ratings", runner.regret("restaurants", ratings, policies, seeds=100))]
