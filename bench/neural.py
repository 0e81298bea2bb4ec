"""A user's own neural network as a `ParametricModel`: what momentum gains, and how cost grows."""

import numpy as np

import ulmc
from common import Floats, Rows, command_line, mean_and_error, print_table, use_one_core
from support.neural import Network, play

ROUNDS = 300
STEPS = (0.25, 0.5, 1, 1.5)
# With over 128 parameters the persistent chain runs from the first row, so a step has one meaning.
HIDDEN = 22


def regrets(hidden: int, sampler: ulmc.ULMC | ulmc.LMC, seeds: range) -> Floats:
    """Return each run's regret a round, which is infinite if its chain diverged."""
    found = []
    for seed in seeds:
        policy = ulmc.SharedThompsonSampling(Network(hidden).model(), sampler=sampler, seed=seed)
        try:
            found.append(play(policy, ROUNDS, seed).mean())
        except FloatingPointError:
            found.append(np.inf)
    return np.array(found)


def momentum() -> Rows:
    """Two legs of BAOAB take 26 gradients for 24 steps, so the overdamped chain gets 26 steps."""
    families: dict[str, list[ulmc.ULMC | ulmc.LMC]] = {
        "underdamped": [ulmc.ULMC(step_size=step) for step in (None, *STEPS)],
        "overdamped": [ulmc.LMC(step_size=step, steps=26) for step in (None, *STEPS)],
    }
    for name, samplers in families.items():
        for sampler in samplers:
            found = regrets(HIDDEN, sampler, range(12))
            diverged = np.isinf(found).sum()
            result = f"{diverged} runs diverged" if diverged else mean_and_error(found, 3)
            yield [f"{name}, step_size={sampler.step_size}", result]


def growth() -> Rows:
    for hidden, rounds in ((8, ROUNDS), (64, ROUNDS), (833, ROUNDS), (8, 20_000)):
        network = Network(hidden)
        policy = ulmc.SharedThompsonSampling(network.model(), seed=0)
        regret = play(policy, rounds, seed=0).mean()
        found = f"{regret:.3f}, with {network.calls / rounds:.0f} gradients a round"
        yield [f"{network.dimension:,} parameters, {rounds:,} rounds", found]


def main() -> None:
    parts = {part.__name__: part for part in (momentum, growth)}
    args = command_line(__doc__, parts).parse_args()
    use_one_core()
    print_table(["Work", "Regret a round"], (row for name in args.only for row in parts[name]()))


if __name__ == "__main__":
    main()
