"""Count mistakes in 5,000 rounds on each labelled table, with every library at its defaults."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import ulmc
from common import Floats, command_line, print_table, use_one_core, verdict
from labelled import TABLES, Player, count_mistakes, read_games, standardised, ulmc_player
from peers import PEERS


def mean_mistakes(
    folder: Path, player: Player, seeds: int, units: Callable[[Floats], Floats] = standardised
) -> Floats:
    """Return the mean number of mistakes on each table."""
    games = (read_games(folder, table, seeds, units) for table in TABLES)
    return np.array([np.mean([count_mistakes(player(g), g) for g in each]) for each in games])


def _row(name: str, mistakes: Floats) -> list[str]:
    return [name, *(f"{count:.0f}" for count in mistakes)]


def compare_peers(folder: Path, peers: dict[str, Player]) -> None:
    ours = mean_mistakes(folder, ulmc_player, 3)
    theirs = {name: mean_mistakes(folder, player, 3) for name, player in peers.items()}
    rows = [
        [*_row(name, mistakes), f"{geometric_mean(mistakes / ours):.2f}"]
        for name, mistakes in {**theirs, "ulmc": ours}.items()
    ]
    if peers:
        fewest = np.min(list(theirs.values()), axis=0)
        rows.append(["fewest", *map(verdict, ours < fewest), ""])
    print_table(["3 seeds", *TABLES, "Over ulmc's"], rows)


def _print_changes(seeds: int, runs: dict[str, Floats]) -> None:
    """Print each run beside its change from the first, which should be within 10%."""
    (name, base), *others = runs.items()
    rows = [[*_row(name, base), ""]]
    for name, mistakes in others:
        changes = mistakes / base - 1
        cells = [f"{n:.0f} ({change:+.1%})" for n, change in zip(mistakes, changes, strict=True)]
        rows.append([name, *cells, verdict(np.abs(changes).max() <= 0.1)])
    print_table([f"{seeds} seeds", *TABLES, "Within 10%"], rows)


def compare_feature_units(folder: Path, seeds: int) -> None:
    units: dict[str, Callable[[Floats], Floats]] = {
        "standardised": standardised,
        "raw units": lambda columns: columns,
        "raw × 1,000 + 1e6": lambda columns: columns * 1000 + 1e6,
    }
    runs = {name: mean_mistakes(folder, ulmc_player, seeds, unit) for name, unit in units.items()}
    _print_changes(seeds, runs)


def compare_reward_units(folder: Path, seeds: int) -> None:
    linear = partial(ulmc_player, model=ulmc.Linear())
    payouts = {"Linear(), dollars": 1.0, "Linear(), cents": 100.0}
    runs = {
        name: mean_mistakes(folder, partial(linear, payout=payout), seeds)
        for name, payout in payouts.items()
    }
    _print_changes(seeds, runs)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "peers": lambda: compare_peers(args.data, {} if args.skip_peers else PEERS),
        "features": lambda: compare_feature_units(args.data, args.seeds),
        "rewards": lambda: compare_reward_units(args.data, args.seeds),
    }
    parser = command_line(__doc__, parts)
    parser.add_argument("data", type=Path, help="the folder of the labelled tables")
    parser.add_argument("--skip-peers", action="store_true", help="run ulmc alone")
    parser.add_argument("--seeds", type=int, default=20, help="for the changes of units")
    args = parser.parse_args()
    use_one_core()
    for name in args.only:
        parts[name]()


if __name__ == "__main__":
    main()
