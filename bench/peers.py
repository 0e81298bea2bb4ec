"""Other bandit libraries at their defaults, as players of a labelled table."""

import random
import warnings
from functools import partial

import numpy as np

from common import Floats
from labelled import Game, Player, Round


def _with_intercept(game: Game) -> list[Floats]:
    """Return each context as a one-row matrix, for a library that fits no intercept of its own."""
    return list(np.insert(game.contexts, 0, 1.0, axis=1)[:, None])


def vowpal_wabbit(game: Game) -> Round:
    from vowpalwabbit import Workspace

    workspace = Workspace("--cb_explore_adf --squarecb -q sa --quiet")
    # Zeros are left out, as its sparse format intends.
    shared = [
        "shared |s " + " ".join(f"{index}:{x:.6g}" for index, x in enumerate(context) if x)
        for context in game.contexts
    ]
    arms = range(game.arms)
    actions = [f"|a arm{arm}" for arm in arms]
    choices = random.Random(game.seed).choices

    def play(row: int) -> float:
        lines = [shared[row], *actions]
        chances = workspace.predict(lines)
        [arm] = choices(arms, chances)
        reward = float(arm == game.labels[row])
        lines[arm + 1] = f"0:{-reward}:{chances[arm]} {actions[arm]}"
        workspace.learn(lines)
        return reward

    return play


def mabwiser(game: Game, policy: str) -> Round:
    from mabwiser.mab import MAB, LearningPolicy

    bandit = MAB(list(range(game.arms)), getattr(LearningPolicy, policy)(), seed=game.seed)
    contexts = _with_intercept(game)
    # It cannot predict before a fit, and a row of zeros teaches it nothing.
    bandit.fit([0], [0.0], np.zeros_like(contexts[0]))

    def play(row: int) -> float:
        arm = bandit.predict(contexts[row])
        reward = float(arm == game.labels[row])
        bandit.partial_fit([arm], [reward], contexts[row])
        return reward

    return play


def bayesian_bandits(game: Game) -> Round:
    from bayesianbandits import Arm, BayesianGLM, ContextualAgent, ThompsonSampling

    arms = [Arm(arm, learner=BayesianGLM(link="logit")) for arm in range(game.arms)]
    agent = ContextualAgent(arms, ThompsonSampling(), random_seed=game.seed)
    contexts = _with_intercept(game)
    warnings.filterwarnings("ignore", "Posterior approximation did not converge")

    def play(row: int) -> float:
        [arm] = agent.pull(contexts[row])
        reward = float(arm == game.labels[row])
        agent.update(contexts[row], np.array([reward]))
        return reward

    return play


def contextual_bandits(game: Game) -> Round:
    from contextualbandits.online import LinUCB

    policy = LinUCB(game.arms, random_state=game.seed + 1)  # it refuses 0
    contexts = list(game.contexts[:, None])

    def play(row: int) -> float:
        arm = policy.predict(contexts[row]).astype(int)
        reward = float(arm[0] == game.labels[row])
        policy.partial_fit(contexts[row], arm, np.array([reward]))
        return reward

    return play


def gittins(game: Game) -> Round:
    from gittins import create, decide, learn

    # The size of its hashed model has no default; this one has a slot for every weight.
    weights = (game.contexts.shape[1] + 1) * (game.arms + 1)
    state = create(bits=weights.bit_length() + 1, horizon=3600.0)
    contexts = [{f"x{i}": x for i, x in enumerate(row) if x} for row in game.contexts.tolist()]
    candidates: list[tuple[str, dict[str, float]]] = [(str(arm), {}) for arm in range(game.arms)]
    salt = str(game.seed)

    def play(row: int) -> float:
        record = decide(state, contexts[row], candidates, row, salt)
        reward = float(record.chosen == game.labels[row])
        learn(state, record.decision_id, reward, row)
        return reward

    return play


PEERS: dict[str, Player] = {
    "MABWiser LinTS": partial(mabwiser, policy="LinTS"),
    "MABWiser LinUCB": partial(mabwiser, policy="LinUCB"),
    "bayesianbandits, logit": bayesian_bandits,
    "Vowpal Wabbit SquareCB": vowpal_wabbit,
    "contextualbandits LinUCB": contextual_bandits,
    "gittins": gittins,
}
