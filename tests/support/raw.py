"""Two arms, of which the right one shows in a raw value of one kind or another."""

import numpy as np
from scipy import sparse

KINDS = ["level", "words", "set", "vector", "values", "sparse"]
DIRECTION = np.random.default_rng(0).normal(size=300)


def context(kind, rng):
    """Return a context, and its right arm."""
    arm, others = int(rng.integers(2)), rng.integers(2, 200, size=4)
    tokens = [f"t{number}" for number in others] + [["no", "yes"][arm]]
    if kind == "sparse":
        return sparse.csr_array((np.ones(5), [arm, *others * 5000], [0, 5]), (1, 10**6)), arm
    if kind == "vector":
        return {"embedding": rng.normal(size=300) + 0.3 * arm * DIRECTION}, arm
    return {
        "level": {"city": f"c{others[0] % 20 * 2 + arm}", "age": others[1]},
        "words": {"words": tokens},
        "set": {"tags": set(tokens)},
        "values": {"counts": dict.fromkeys(tokens, 30.0)},
    }[kind], arm


def play(policy, kind, rounds, seed=0):
    """Return the rewards."""
    rng, rewards = np.random.default_rng(seed), []
    for _ in range(rounds):
        asked, right = context(kind, rng)
        arm = policy.decide(asked).arm
        rewards.append(float(arm == right))
        policy.update(arm, rewards[-1], asked)
    return rewards
