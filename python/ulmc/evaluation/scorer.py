"""Scoring each row of a log for each policy, with a reward model that has not learned from it."""

from typing import NamedTuple

import numpy as np

from ulmc.evaluation import overlap
from ulmc.evaluation.estimators import Scores
from ulmc.evaluation.folds import Folds, Untaught, cross_fit, deal
from ulmc.evaluation.rules import Rule, Rules, of_policy
from ulmc.evaluation.sample import Sample, student_factor
from ulmc.logs.balancing import balanced
from ulmc.logs.grouping import Indices
from ulmc.logs.log import Log
from ulmc.logs.offers import Offers
from ulmc.logs.outcomes import Outcomes
from ulmc.policies.base import engine_of
from ulmc.policies.loading import Policy
from ulmc.policies.tabulating import Tables
from ulmc.support.checks import Floats


class Scored(NamedTuple):
    scores: dict[str, Scores]  # of "logging", and then of the rules
    sample: Sample


class Scorer:
    """Scores rules on a log. The arms are numbered as the rules number them."""

    def __init__(self, outcomes: Outcomes, rules: Rules, offers: Offers, seed: int) -> None:
        assert outcomes.propensities is not None
        self.propensities = outcomes.propensities
        self.units = outcomes.units
        self.fold_units = outcomes.fold_units
        self.rules = rules.by_name
        self.obstacles = rules.obstacles
        self.labels = list(rules.arms)
        self.played = np.array([rules.arms[arm] for arm in outcomes.arms])[outcomes.played]
        self.offers = offers
        self.seed = seed

    def predict(self, fitted: Policy, log: Log, rows: Indices) -> tuple[Floats, Rule]:
        """Return a cross-fitted policy's mean for each row and arm, and its rule for these rows."""
        contexts, _, candidates = log.inputs
        with contexts.locating_errors(rows):
            tables = Tables(fitted, contexts[rows], candidates[:] if candidates else None)
        means = tables.rewards()
        known_arms = means.shape[1]
        # A rule may choose an arm that the reward model does not know. It gets the mean.
        means = np.pad(means, [(0, 0), (0, len(self.labels) - known_arms)], "mean")
        positions = np.arange(known_arms)
        return means, of_policy(fitted, lambda _, offer: tables.probabilities(*offer), positions)

    def score(self, log: Log, untaught: Untaught) -> Scored:
        """Score every rule. `untaught` makes the reward model."""
        rng = np.random.default_rng(self.seed)
        blank = untaught(0)
        are_rates = engine_of(blank).spec.rewards == (0, 1)
        dealt = deal(
            balanced(log, self.propensities, blank), log.weights, self.fold_units, are_rates, rng
        )
        terms, predicted = self._terms(dealt, untaught, rng)

        rows = dealt.log.rows[dealt.sampled]
        is_overdispersed = are_rates and log.weights is not None and self.units is None
        sample = Sample(
            dealt.rewards,
            dealt.counts,
            None if self.units is None else self.units[rows],
            _dispersion(log, dealt, predicted) if is_overdispersed else 1.0,
            self.offers.of_played(rows, self.played[rows]),
        )
        scores = {"logging": Scores(np.ones(len(rows)), np.zeros(len(rows)))}
        for name, found in terms.items():
            weights, modelled, unsupported = found[:, dealt.sampled]
            rule_scores = Scores(
                weights, modelled, sample.mean(unsupported), self.obstacles.get(name)
            )
            scores[name] = overlap.with_deficit(rule_scores, sample)
        return Scored(scores, sample)

    def _terms(
        self, dealt: Folds, untaught: Untaught, rng: np.random.Generator
    ) -> tuple[dict[str, Floats], Floats]:
        """Return each rule's terms, and the reward that the model predicts for each row.

        The terms have the shape (3, rows), in the order of the fields of `Scores`.
        """
        log = dealt.log
        played = self.played[log.rows]
        is_logged = np.bincount(played, minlength=len(self.labels)) > 0
        found = {name: np.empty((3, len(played))) for name in self.rules}
        predicted = np.empty(len(played))
        for fitted, batch in cross_fit(dealt, untaught, rng):
            rows = log.rows[batch]
            arms = played[batch, None]
            propensities = self.propensities[rows]
            offered = self.offers.of(rows)
            rewards, fitted_rule = self.predict(fitted, log, rows)
            predicted[batch] = np.take_along_axis(rewards, arms, 1)[:, 0]
            expected = offered.worth(rewards)
            expected_of_logged = np.take_along_axis(expected, arms, 1)[:, 0]
            for name, rule in self.rules.items():
                assert not isinstance(rule, np.ndarray)  # Only pages have such rules.
                positions, chances = (rule or fitted_rule)(rows, offered)
                chances = chances * np.take_along_axis(offered.eligible, positions, 1)
                agreement = (chances * (positions == arms)).sum(axis=1)
                weights = agreement / propensities
                modelled = (chances * np.take_along_axis(expected, positions, 1)).sum(axis=1)
                modelled -= weights * expected_of_logged
                unlogged = (chances * ~is_logged[positions]).sum(axis=1)
                # Where its choice was not eligible, a rule does as the logging policy did.
                is_ineligible = chances.sum(axis=1) == 0
                weights[is_ineligible] = 1
                # A row whose propensity is 1 says nothing of any other arm.
                unsupported = np.where(propensities == 1, 1 - agreement, unlogged) * ~is_ineligible
                found[name][:, batch] = weights, modelled, unsupported
        return found, predicted


def _dispersion(log: Log, dealt: Folds, predicted: Floats) -> float:
    """Return the overdispersion of rows of totals: their variance over a binomial's, at least 1."""
    assert log.weights is not None
    counts = log.weights
    degrees_of_freedom = len(counts) - len(set(log.arms))
    if degrees_of_freedom < 1 or counts.max() <= 1:
        return 1.0
    sizes = np.bincount(dealt.sampled, dealt.counts)
    rates = np.bincount(dealt.log.rows, sizes * predicted) / counts
    squares = counts * (log.rewards - rates) ** 2
    pearson = (
        squares.sum()
        / np.maximum(rates * (1 - rates), 1e-12).sum()
        * len(counts)
        / degrees_of_freedom
    )
    # If every rate is 0 or 1, the rows only count equal decisions, and are not overdispersed.
    is_mixed = ((log.rewards > 0) & (log.rewards < 1)).any()
    return max(1.0, float(pearson) * student_factor(degrees_of_freedom)) if is_mixed else 1.0
