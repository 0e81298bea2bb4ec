"""Time ulmc beside its peers, in CPU time on one core, with compilation left out."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from threadpoolctl import threadpool_info

import numpy_bandit
import problems
import ulmc
from common import Floats, Rows, command_line, cpu_seconds, print_table, use_one_core, verdict
from labelled import ROUNDS, TABLES, Game, Player, count_mistakes, read_games, ulmc_player
from peers import PEERS


def compared(work: str, ours: float, peer: str, theirs: float, target: float | None) -> list[str]:
    """Return the row for two costs in seconds; `target` is the least ratio wanted."""
    ratio = theirs / ours
    goal = ["", ""] if target is None else [f"{target:.3g}", verdict(ratio >= target)]
    return [work, f"{ours * 1e6:,.2f}", peer, f"{theirs * 1e6:,.2f}", f"{ratio:,.2f}", *goal]


def step() -> Rows:
    import jax_peers

    for d in (100, 1000):
        steps, precision, zero = 10**7 // d, np.linspace(0.1, 1, d), np.zeros(d)
        target = ulmc.Quadratic(precision)
        work = partial(ulmc.integrate, target, zero, zero, step_size=0.1, steps=steps, seed=0)
        ours = cpu_seconds(work, repeats=5) / steps
        theirs = cpu_seconds(jax_peers.sghmc(precision, 0.1, steps), repeats=5) / steps
        yield compared(f"exponential step, d = {d:,}", ours, "BlackJAX SGHMC", theirs, 10)


def paper() -> Rows:
    rounds = 2000
    problem = (*problems.paper_problem(arms=10, d=100), rounds)
    ours = cpu_seconds(partial(problems.paper_regret, *problem), repeats=3) / rounds
    theirs = cpu_seconds(partial(numpy_bandit.regret, *problem), repeats=3) / rounds
    yield compared("round of the paper's bandit", ours, "NumPy", theirs, 10)


def _round_seconds(players: list[Player], game: Game) -> list[float]:
    """The players take turns, so that a change in the machine's pace affects them all."""
    times = [
        [cpu_seconds(partial(count_mistakes, player(game), game)) for player in players]
        for _ in range(3)
    ]
    return [min(each) / ROUNDS for each in zip(*times, strict=True)]


def tables(folder: Path) -> Rows:
    wabbit = "Vowpal Wabbit SquareCB"
    others = "gittins", "contextualbandits LinUCB", "MABWiser LinUCB", "bayesianbandits, logit"
    targets: dict[str, float | None] = {wabbit: 4, **dict.fromkeys(others)}
    players = {"decide": partial(ulmc_player, logged=True), "select": ulmc_player}
    players |= {peer: PEERS[peer] for peer in targets}
    found = []
    for table in TABLES:
        times = _round_seconds([*players.values()], *read_games(folder, table, seeds=1))
        found.append(seconds := dict(zip(players, times, strict=True)))
        for peer, target in targets.items():
            yield compared(f"decide on {table}", seconds["decide"], peer, seconds[peer], target)
        yield compared(f"select on {table}", seconds["select"], wabbit, seconds[wabbit], 3)
    mean = {name: geometric_mean(seconds[name] for seconds in found) for name in players}
    for peer, target in (targets | {wabbit: 7, "gittins": 1.2}).items():
        yield compared("decide, geometric mean", mean["decide"], peer, mean[peer], target)
    yield compared("select, geometric mean", mean["select"], wabbit, mean[wabbit], 6)


def sample() -> Rows:
    import jax_peers

    def effective_draw_seconds(work: Callable[[], Floats]) -> float:
        draws: list[Floats] = []
        seconds = cpu_seconds(lambda: draws.append(work()))
        return seconds / jax_peers.least_effective_size(draws[0])

    model = ulmc.Logistic(prior_sd=1.0, intercept=False)
    for rows, d, target in ((100_000, 50, 100), (300, 500, 5)):
        X, y = problems.logistic_rows(rows, d)
        ours = effective_draw_seconds(lambda X=X, y=y: ulmc.sample(model, X, y, seed=0).draws)
        # As many draws as sample's four chains make, in one chain, so that it adapts only once.
        theirs = effective_draw_seconds(jax_peers.nuts(X, y, draws=4000))
        yield compared(
            f"effective draw, n = {rows:,}, d = {d}", ours, "BlackJAX NUTS", theirs, target
        )


def shared() -> Rows:
    X, y = problems.logistic_rows(5000, 32)
    policy = ulmc.SharedThompsonSampling(ulmc.Logistic(), seed=0)
    for features, reward in zip(X, y, strict=True):
        policy.update(features, reward)
    candidates, vector, calls = X[:1000], X[-1], range(5000)
    ours = cpu_seconds(lambda: [policy.select(candidates) for _ in calls], repeats=5) / len(calls)

    def products() -> None:
        for _ in calls:
            candidates @ vector

    theirs = cpu_seconds(products, repeats=5) / len(calls)
    yield compared("choice of 1,000 candidates, d = 32", ours, "NumPy product", theirs, 1 / 3)


def main() -> None:
    parts: dict[str, Callable[[], Rows]] = {
        "step": step,
        "paper": paper,
        "tables": lambda: tables(args.data),
        "sample": sample,
        "shared": shared,
    }
    parser = command_line(__doc__, parts)
    parser.add_argument("data", type=Path, help="the folder of the labelled tables")
    args = parser.parse_args()
    use_one_core()
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"BLAS kernel: {', '.join(sorted(kernels)) or 'unknown'}\n")
    print_table(
        ["Work", "ulmc, µs", "Peer", "Peer, µs", "Times faster", "Target", "Met"],
        (row for name in args.only for row in parts[name]()),
    )


if __name__ == "__main__":
    main()
