"""Scoring each row of a log for each policy, with a reward model that has not learned from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.evaluation import overlap
from ulmc.evaluation.estimators import Scores
from ulmc.evaluation.folds import Folds, cross_fit, deal
from ulmc.evaluation.rules import Rule, of_policy
from ulmc.evaluation.sample import Sample, student_factor
from ulmc.logs.balancing import balanced
from ulmc.logs.log import Log
from ulmc.logs.offers import Offers
from ulmc.policies.loading import Policy
from ulmc.support.checks import Floats, Label


class Scored(NamedTuple):
    scores: dict[str, Scores]  # of "logging", and then of the rules
    sample: Sample


@dataclass(frozen=True)
class Scorer:
    """Scores rules on a log. A rule of None stands for the cross-fitted policies themselves."""

    rules: Mapping[str, Rule | None]
    labels: Sequence[Label]  # every arm that a rule may choose
    propensities: Floats
    offers: Offers
    units: NDArray[np.intp] | None
    seed: int

    def score(self, log: Log, untaught: Callable[[int], Policy]) -> Scored:
        """Score every rule. `untaught` makes a new policy from a seed, as the reward model."""
        rng = np.random.default_rng(self.seed)
        blank = untaught(0)
        are_rates = blank._spec.rewards == (0, 1)
        dealt = deal(
            balanced(log, self.propensities, blank), log.weights, self.units, are_rates, rng
        )
        terms, predicted = self._terms(dealt, untaught, rng)

        rows = dealt.log.rows[dealt.sampled]
        values, costs = (None if x is None else x[rows] for x in self.offers.of_played(log.arms))
        is_overdispersed = are_rates and log.weights is not None and self.units is None
        sample = Sample(
            dealt.rewards,
            dealt.counts,
            None if self.units is None else self.units[rows],
            _dispersion(log, dealt, predicted) if is_overdispersed else 1.0,
            (values, costs),
        )
        scores = {"logging": Scores(np.ones(len(rows)), np.zeros(len(rows)))}
        for name, found in terms.items():
            weights, modelled, unsupported = found[:, dealt.sampled]
            rule_scores = Scores(weights, modelled, sample.mean(unsupported))
            scores[name] = overlap.with_deficit(rule_scores, sample)
        return Scored(scores, sample)

    def _terms(
        self, dealt: Folds, untaught: Callable[[int], Policy], rng: np.random.Generator
    ) -> tuple[dict[str, Floats], Floats]:
        """Return each rule's terms, and the reward that the model predicts for each row.

        The terms have the shape (3, rows), in the order of the fields of `Scores`.
        """
        log = dealt.log
        labels = self.labels
        played = pd.Index(labels, dtype=object).get_indexer(log.arms)
        is_logged = np.bincount(played, minlength=len(labels)) > 0
        found = {name: np.empty((3, len(played))) for name in self.rules}
        predicted = np.empty(len(played))
        for fitted, batch in cross_fit(dealt, untaught, rng):
            rows = log.rows[batch]
            arms = played[batch, None]
            propensities = self.propensities[rows]
            offered = self.offers.of(rows, labels)
            rewards = log.inputs.expected_rewards(fitted, rows)
            known_arms = rewards.shape[1]
            # A rule may choose an arm that the reward model does not know. It gets the mean.
            rewards = np.pad(rewards, [(0, 0), (0, len(labels) - known_arms)], "mean")
            predicted[batch] = np.take_along_axis(rewards, arms, 1)[:, 0]
            expected = offered.worth(rewards)
            expected_of_logged = np.take_along_axis(expected, arms, 1)[:, 0]
            for name, rule in self.rules.items():
                rule = rule or of_policy(fitted, log.inputs, np.arange(known_arms))
                positions, chances = rule(rows, offered)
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
