"""How closely limits are kept, and how well slates are learned and scored."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ulmc
from common import Rows, command_line, print_table
from support import pages, rationing

BUDGETS = (1e-4, 2.3e-4, 6.5e-4)


def _route(requests: Any, budget: float, seed: int, batch: int) -> tuple[float, float]:
    """Return the mean score, and the share of the budget that was spent."""
    scores = requests.filter(like="score:").to_numpy()
    costs = requests.filter(like="cost:").to_numpy()
    contexts = requests[["source"]].to_dict("records")
    limits = {"dollars": budget}
    policy = ulmc.ThompsonSampling(scores.shape[1], ulmc.Logistic(), limits=limits, seed=seed)
    arms: list[Any] = []
    for start in range(0, len(requests), batch):
        arms += [policy.decide(context).arm for context in contexts[start : start + batch]]
        for row in range(start, len(arms)):
            usage = {"dollars": costs[row, arms[row]]}
            policy.update(arms[row], scores[row, arms[row]], contexts[row], usage=usage)
    chosen = np.arange(len(arms)), arms
    return scores[chosen].mean(), costs[chosen].mean() / budget


def routing(data: Path) -> Rows:
    table = pd.read_csv(data / "routing.csv.gz")
    for rounds, batch, seeds in ((len(table), 1, 10), (20_000, 200, 2)):
        for budget in BUDGETS:
            found = []
            for seed in range(seeds):
                requests = table.sample(rounds, replace=rounds > len(table), random_state=seed)
                found.append(_route(requests, budget, seed, batch))
            score, spent = np.mean(found, axis=0)
            yield [rounds, batch, f"{budget:g}", f"{score:.3f}", f"{spent:.3f}"]


def programme(_: Path) -> Rows:
    limits = list(rationing.LIMITS.values())
    runs = [rationing.run(rationing.policy(seed=seed), 10_000, seed, 10) for seed in range(5)]
    means = np.concatenate(runs).mean(axis=0)
    yield [f"{share:.3f}" for share in means / [rationing.optimum(*limits), *limits]]


def slots(_: Path) -> Rows:
    rates = np.array([0.2, 0.2, 0.2, 0.3, 0.1])
    places = np.tile(range(3), 100)
    for given in (places, None):
        found = []
        for seed in range(40):
            rng = np.random.default_rng(seed)
            policy = ulmc.ThompsonSampling(len(rates), ulmc.Logistic(), seed=seed)
            for _batch in range(40):
                arms = np.array(
                    [choice.arm for _page in range(100) for choice in policy.slate(k=3)]
                )
                clicks = rng.random(len(arms)) < rates[arms] * pages.ATTENTION[places]
                policy.update_many(arms, clicks, slots=given)
            found.append([policy.probabilities()[3] > 0.5, policy.expected_rewards()[3]])
        on_top, believed = np.transpose(found)
        yield [
            given is not None,
            int(on_top.sum()),
            f"{believed.mean():.3f} ± {believed.std():.3f}",
        ]


def slates(_: Path) -> Rows:
    rules = {name: pages.rule(name) for name in pages.RANKERS}
    for size, skew in ((1000, 1), (5000, 1), (5000, 2.5)):
        hits = []
        for seed in range(100):
            found = ulmc.evaluate(pages.make_log(size, seed, skew), **pages.ROLES, policies=rules)
            own = found.estimates.xs("dr", level="estimator")
            hits += [own.low[name] < pages.truth(name) < own.high[name] for name in rules]
        yield [size, skew, f"{np.mean(hits):.1%}"]


def main() -> None:
    parts = {
        "programme": (["Of the optimum", "Of the dollars", "Of the refusals"], programme),
        "slates": (["Pages", "Skew", "Covered"], slates),
        "routing": (["Rounds", "Batch", "Budget", "Score", "Spent"], routing),
        "slots": (["With slots", "Best on top, of 40", "Its believed rate"], slots),
    }
    parser = command_line(__doc__, parts)
    parser.add_argument("data", type=Path, help="the folder with routing.csv.gz")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in args.only:
        header, rows = parts[name]
        print_table(header, rows(args.data))


if __name__ == "__main__":
    main()
