"""Evaluating rankers on whole pages. positions.py has the estimate, and this its intervals."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ulmc.evaluation import positions
from ulmc.evaluation.estimators import ESTIMATORS, Estimate
from ulmc.evaluation.folds import cross_fit, deal
from ulmc.evaluation.overlap import SLIGHT, TOO_MUCH
from ulmc.evaluation.positions import Indices, Ranking, Shown
from ulmc.evaluation.report import Evaluation, report_of_pages
from ulmc.evaluation.rules import Rule, of_policy
from ulmc.evaluation.scorer import Scorer
from ulmc.logs.log import Log
from ulmc.logs.offers import Offered
from ulmc.logs.outcomes import Outcomes
from ulmc.policies.loading import Policy
from ulmc.support.checks import Floats

_MOST_SLOTS = 100
# The jackknife leaves out one of so many groups of pages at a time. Student's t goes with that.
_GROUPS, _T = 30, 2.045
_FEWEST_EFFECTIVE = 100


class Pages(NamedTuple):
    codes: Indices  # each row's page
    firsts: Indices  # each page's highest row, which gives its context
    is_filled: Any  # a row for each page, and a column for each slot


def pages_of(outcomes: Outcomes) -> Pages:
    table, names, slots = outcomes.table, outcomes.names, outcomes.slots
    assert slots is not None
    if outcomes.counts is not None:
        raise ValueError("a log of slates needs a row for each arm that was shown, and no totals")
    cells = table.categories(names["slate"])
    table.refuse(names["slate"], np.asarray(cells == ""), "every row needs a slate")
    table.refuse(names["slot"], slots >= _MOST_SLOTS, f"a slate has up to {_MOST_SLOTS} slots")
    codes = pd.factorize(cells.codes)[0]
    is_repeat = pd.Index(codes * _MOST_SLOTS + slots).duplicated()
    table.refuse(names["slot"], is_repeat, "an earlier row has that slot of the same slate")
    if codes.max() == 0:
        raise ValueError(f"{table.name} has one slate, which is too few for an interval")
    is_filled = np.zeros((codes.max() + 1, slots.max() + 1), bool)
    is_filled[codes, slots] = True
    order = np.lexsort((slots, codes))
    return Pages(codes, order[np.unique(codes[order], return_index=True)[1]], is_filled)


def evaluate_pages(
    log: Log,
    pages: Pages,
    scorer: Scorer,
    untaught: Callable[[int], Policy],
    minimize: bool,
) -> Evaluation:
    """Each of the scorer's rules may also be an array, with each page's arms."""
    rng = np.random.default_rng(scorer.seed)
    units = pages.codes if scorer.units is None else scorer.units[pages.firsts][pages.codes]
    shown, rankings = _cross_fitted(log, pages, scorer, units, untaught, rng)
    values, costs = scorer.offers.of_played(log.arms)
    worth = log.rewards * (1 if values is None else values) - (0 if costs is None else costs)
    observed = np.bincount(pages.codes, worth)

    # The first figure of each is from all the pages, and the others leave a group out.
    of_pages = pd.factorize(units[pages.firsts])[0]
    groups = (rng.permutation(of_pages.max() + 1) % _GROUPS)[of_pages]
    found: dict[str, list[positions.Earnings]] = {name: [] for name in ("logging", *rankings)}
    for group in range(-1, groups.max() + 1):
        is_kept = (groups != group) | (groups.max() == 0)
        attention = positions.attention_of(shown, is_kept)
        found["logging"].append(positions.Earnings(observed[is_kept].mean(), len(observed), 0))
        for name, ranking in rankings.items():
            found[name].append(positions.earnings(shown, ranking, attention, is_kept))

    figures = {name: np.array([each.value for each in own]) for name, own in found.items()}
    of_log = _obstacle_to_all(shown, groups)
    obstacles = {name: of_log or _obstacle(found[name][0]) for name in rankings}
    # An arm that the log cannot speak for may earn anything, in each of the slots.
    extent = float(np.ptp(np.append(worth, 0))) * pages.is_filled.sum(axis=1).mean()
    unknown = {
        name: extent * own[0].unsupported * (own[0].unsupported > SLIGHT)
        for name, own in found.items()
    }
    estimates = {
        (name, key): (*_jackknife(figures[name], unknown[name]), found[name][0].effective_size)
        for name in found
        for key in ESTIMATORS
    }
    differences = {
        (name, other): _jackknife(figures[name] - figures[other], unknown[name] + unknown[other])
        for other, name in combinations(found, 2)
    }
    return report_of_pages(
        len(log.rows), len(observed), estimates, differences, obstacles, minimize
    )


def _cross_fitted(
    log: Log,
    pages: Pages,
    scorer: Scorer,
    units: Indices,
    untaught: Callable[[int], Policy],
    rng: np.random.Generator,
) -> tuple[Shown, dict[str, Ranking]]:
    """Predict each page by a model of other pages, and let every ranker fill it."""
    assert log.slots is not None
    rankers: Mapping[str, Any] = scorer.rules
    labels, shape = scorer.labels, pages.is_filled.shape
    played = pd.Index(labels, dtype=object).get_indexer(log.arms)
    logged = np.zeros(shape, np.intp)
    logged[pages.codes, log.slots] = played
    predicted = np.empty(shape)
    rankings = {name: Ranking(np.empty(shape, np.intp), *np.empty((3, *shape))) for name in rankers}
    taught = log if untaught(0)._takes_slots else replace(log, slots=None)
    for fitted, batch in cross_fit(deal(taught, None, units, False, rng), untaught, rng):
        rows = batch[pages.firsts[pages.codes[batch]] == batch]
        if not len(rows):
            continue
        own = pages.codes[rows]
        offered = scorer.offers.of(rows, labels)
        means = log.inputs.expected_rewards(fitted, rows)
        known = means.shape[1]
        means = np.pad(means, [(0, 0), (0, len(labels) - known)], "mean")
        predicted[own] = np.take_along_axis(means, logged[own], 1)
        values = np.ones(means.shape) if offered.values is None else offered.values
        costs = np.zeros(means.shape) if offered.costs is None else offered.costs
        for name, ranker in rankers.items():
            if isinstance(ranker, np.ndarray):
                arms = _eligible_first(ranker[own], offered)[:, : shape[1]]
            else:
                rule = ranker or of_policy(fitted, log.inputs, np.arange(known))
                arms = _drawn(rule, rows, offered, shape[1], rng)
            rankings[name].arms[own] = np.where(pages.is_filled[own], arms, -1)
            for part, table in zip(rankings[name][1:], (means, values, costs), strict=True):
                part[own] = np.take_along_axis(table, arms, 1)
    weights = positions.weights_of(played, scorer.propensities)
    arrays = pages.codes, log.slots, played, log.rewards, weights, predicted[pages.codes, log.slots]
    return Shown(*arrays, (len(labels), shape[1])), rankings


def _eligible_first(arms: Indices, offered: Offered) -> Indices:
    """Drop the arms that were not eligible, and move the others up."""
    is_dropped = (arms < 0) | ~np.take_along_axis(offered.eligible, arms, 1)
    order = np.argsort(is_dropped, axis=1, kind="stable")
    return np.take_along_axis(np.where(is_dropped, -1, arms), order, 1)


def _drawn(rule: Rule, rows: Indices, offered: Offered, slots: int, rng: Any) -> Indices:
    """Draw one slate for each page, from the top, as a policy's `slate` does."""
    arms = np.full((len(rows), slots), -1)
    is_left = offered.eligible.copy()
    for slot in range(slots):
        among, chances = rule(rows, offered._replace(eligible=is_left))
        sums = chances.cumsum(axis=1)
        drawn = among[0, (sums > rng.random((len(rows), 1)) * sums[:, -1:]).argmax(axis=1)]
        has_choice = sums[:, -1] > 0
        arms[has_choice, slot] = drawn[has_choice]
        is_left[has_choice, drawn[has_choice]] = False
    return arms


def _jackknife(figures: Floats, unknown: float) -> Estimate:
    value, others = float(figures[0]), figures[1:]
    reach = _T * float(np.sqrt((len(others) - 1) * others.var())) + unknown
    return Estimate(value, value - reach, value + reach)


def _obstacle_to_all(shown: Shown, groups: Indices) -> str | None:
    if groups.max() + 1 < _GROUPS:
        return "there are too few pages or units"
    if not positions.comparable_slots(shown)[shown.slots].all():
        return "the arms hardly ever change slots, so a slot's effect is unknown"
    return None


def _obstacle(found: positions.Earnings) -> str | None:
    if found.unsupported > TOO_MUCH:
        return "the log has too few rows for some of the arms that are chosen"
    return "poor overlap" if found.effective_size < _FEWEST_EFFECTIVE else None
