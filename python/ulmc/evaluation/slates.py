"""Evaluating rankers on whole pages. positions.py has the estimate, and this adds intervals."""

from dataclasses import replace
from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd

from ulmc.evaluation import positions
from ulmc.evaluation.estimators import ESTIMATORS, Estimate
from ulmc.evaluation.folds import Untaught, cross_fit, deal
from ulmc.evaluation.overlap import SLIGHT, TOO_MUCH
from ulmc.evaluation.positions import Ranking, Shown
from ulmc.evaluation.report import Evaluation, Wording, frames
from ulmc.evaluation.rules import Rule
from ulmc.evaluation.scorer import Scorer
from ulmc.logs.grouping import Indices
from ulmc.logs.log import Log
from ulmc.logs.offers import Offered
from ulmc.logs.outcomes import Pages
from ulmc.policies.base import engine_of
from ulmc.support.checks import Floats
from ulmc.tables.notices import counted

# The jackknife divides the pages into this many groups, and leaves out one at a time.
_GROUPS = 30
_FEWEST_EFFECTIVE = 100  # the least effective sample size for a verdict


def evaluate_pages(
    log: Log, pages: Pages, scorer: Scorer, untaught: Untaught, minimize: bool, warnings: list[str]
) -> Evaluation:
    """Evaluate the scorer's rules as rankers."""
    rng = np.random.default_rng(scorer.seed)
    units = pages.codes if scorer.units is None else scorer.units[pages.firsts][pages.codes]
    fold_units = pages.codes if scorer.fold_units is None else units
    shown, rankings = _cross_fitted(log, pages, scorer, fold_units, untaught, rng)
    worth = scorer.offers.of_played(log.rows, scorer.played).worth(log.rewards)
    observed = np.bincount(pages.codes, worth)

    # No page is in group -1, so each ranker's first figure uses all the pages. Each later one
    # leaves a group out, unless there is only one group.
    page_units = pd.factorize(units[pages.firsts])[0]
    groups = (rng.permutation(page_units.max() + 1) % _GROUPS)[page_units]
    found: dict[str, list[positions.Earnings]] = {name: [] for name in ("logging", *rankings)}
    for group in range(-1, groups.max() + 1):
        is_kept = (groups != group) | (groups.max() == 0)
        attention = positions.attention_of(shown, is_kept)
        found["logging"].append(positions.Earnings(observed[is_kept].mean(), len(observed), 0))
        for name, ranking in rankings.items():
            found[name].append(positions.earnings(shown, ranking, attention, is_kept))

    figures = {name: np.array([each.value for each in runs]) for name, runs in found.items()}
    overall = {name: runs[0] for name, runs in found.items()}
    log_obstacle = _obstacle_to_all(shown, groups)
    obstacles = {name: log_obstacle or _obstacle(overall[name]) for name in rankings}
    obstacles |= scorer.obstacles
    # An unsupported arm may earn anything in each of the slots, so it widens the interval.
    page_range = float(np.ptp(np.append(worth, 0))) * pages.is_filled.sum(axis=1).mean()
    margins = {
        name: page_range * each.unsupported * (each.unsupported > SLIGHT)
        for name, each in overall.items()
    }
    # There is only one estimator for pages. It is listed under each of the usual names.
    estimates = {
        (name, key): (*_jackknife(figures[name], margins[name]), overall[name].effective_size)
        for name in found
        for key in ESTIMATORS
    }

    def gain(name: str, other: str, among: int = 1) -> Estimate:
        return _jackknife(figures[name] - figures[other], margins[name] + margins[other], among)

    differences = {(name, other): gain(name, other) for other, name in combinations(found, 2)}
    wording = Wording(counted(len(observed), "page"), _jackknife(figures["logging"], 0), minimize)
    conclusions = tuple(
        wording.conclusion(
            pair, gain(*pair, len(differences)), obstacles.get(pair[0]) or obstacles.get(pair[1])
        )
        for pair in differences
    )
    unjudged = (f"the log cannot judge {name}: {why}" for name, why in obstacles.items() if why)
    tables = frames(estimates, differences)
    return Evaluation(len(log.rows), *tables, conclusions, (*warnings, *unjudged), _is_by_page=True)


def _cross_fitted(
    log: Log,
    pages: Pages,
    scorer: Scorer,
    units: Indices,
    untaught: Untaught,
    rng: np.random.Generator,
) -> tuple[Shown, dict[str, Ranking]]:
    """Predict each page by a model of other pages, and let every ranker fill it."""
    assert log.slots is not None
    rankers = scorer.rules
    shape = pages.is_filled.shape
    slot_count = shape[1]
    logged = np.zeros(shape, np.intp)
    logged[pages.codes, log.slots] = scorer.played
    predicted = np.empty(shape)
    rankings = {name: Ranking(np.empty(shape, np.intp), *np.empty((3, *shape))) for name in rankers}
    taught = log if engine_of(untaught(0)).takes_slots else replace(log, slots=None)
    folds = deal(taught, counts=None, units=units, are_rates=False, rng=rng)
    for fitted, batch in cross_fit(folds, untaught, rng):
        # A page is predicted once, from its first row.
        rows = batch[pages.firsts[pages.codes[batch]] == batch]
        if not len(rows):
            continue
        batch_pages = pages.codes[rows]
        offered = scorer.offers.of(rows)
        means, fitted_rule = scorer.predict(fitted, log, rows)
        predicted[batch_pages] = np.take_along_axis(means, logged[batch_pages], 1)
        values = np.ones(means.shape) if offered.values is None else offered.values
        costs = np.zeros(means.shape) if offered.costs is None else offered.costs
        for name, ranker in rankers.items():
            if isinstance(ranker, np.ndarray):
                arms = _eligible_first(ranker[batch_pages], offered)[:, :slot_count]
            else:
                arms = _drawn(ranker or fitted_rule, rows, offered, slot_count, rng)
            ranking = rankings[name]
            ranking.arms[batch_pages] = np.where(pages.is_filled[batch_pages], arms, -1)
            ranking.predicted[batch_pages] = np.take_along_axis(means, arms, 1)
            ranking.values[batch_pages] = np.take_along_axis(values, arms, 1)
            ranking.costs[batch_pages] = np.take_along_axis(costs, arms, 1)
    shown = Shown(
        pages=pages.codes,
        slots=log.slots,
        arms=scorer.played,
        rewards=log.rewards,
        weights=positions.weights_of(scorer.played, scorer.propensities),
        predicted=predicted[pages.codes, log.slots],
        shape=(len(scorer.labels), slot_count),
    )
    return shown, rankings


def _eligible_first(arms: Indices, offered: Offered) -> Indices:
    """Drop the arms that were not eligible, and move the others up."""
    is_dropped = (arms < 0) | ~np.take_along_axis(offered.eligible, arms, 1)
    order = np.argsort(is_dropped, axis=1, kind="stable")
    return np.take_along_axis(np.where(is_dropped, -1, arms), order, 1)


def _drawn(
    rule: Rule, rows: Indices, offered: Offered, slots: int, rng: np.random.Generator
) -> Indices:
    """Draw one slate for each page, from the top, as a policy's `slate` does."""
    arms = np.full((len(rows), slots), -1)
    is_available = offered.eligible.copy()
    for slot in range(slots):
        choices, chances = rule(rows, offered._replace(eligible=is_available))
        cumulative = chances.cumsum(axis=1)
        drawn = choices[
            0, (cumulative > rng.random((len(rows), 1)) * cumulative[:, -1:]).argmax(axis=1)
        ]
        has_choice = cumulative[:, -1] > 0
        arms[has_choice, slot] = drawn[has_choice]
        is_available[has_choice, drawn[has_choice]] = False
    return arms


def _jackknife(figures: Floats, extra_margin: float, among: int = 1) -> Estimate:
    """Return the first figure, with an interval from the others, which each leave a group out.

    The 5% is divided `among` so many intervals.
    """
    value = float(figures[0])
    others = figures[1:]
    z = NormalDist().inv_cdf(1 - 0.025 / among)
    student_t = z + (z**3 + z) / (4 * (_GROUPS - 2))  # Fisher's expansion
    margin = student_t * float(np.sqrt((len(others) - 1) * others.var())) + extra_margin
    return Estimate(value, value - margin, value + margin)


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
