"""The rules to be judged: policies, single arms and functions, each as its chance of every arm."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.features.spelling import fold, is_missing, listing
from ulmc.logs import fingerprints
from ulmc.logs.log import Inputs, Log, arms_of, as_policy
from ulmc.logs.offers import Offered
from ulmc.policies.loading import Policy
from ulmc.support import checks
from ulmc.support.checks import Floats, Label, distinct
from ulmc.support.types import Source
from ulmc.tables.cells import has_words, holds_numbers
from ulmc.tables.labels import known_label
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

# Given some rows and what they offered, returns positions among the arms and the chance of each.
# Both have a column for each arm that the rule may choose, and broadcast to a row for each row.
Rule: TypeAlias = Callable[[NDArray[np.intp], Offered], tuple[NDArray[np.intp], Floats]]


def of_policy(policy: Policy, inputs: Inputs, positions: NDArray[np.intp]) -> Rule:
    """Return the rule of a policy whose arms are at these positions."""

    def rule(rows: NDArray[np.intp], offered: Offered) -> tuple[NDArray[np.intp], Floats]:
        eligible = offered.eligible[:, positions]
        values, costs = (None if x is None else x[:, positions] for x in offered[1:])
        if costs is not None and policy._minimizes:
            costs = -costs  # the policy changes their sign itself
        chances = inputs.probabilities(policy, rows, eligible, values=values, costs=costs)
        return positions[None], chances

    return rule


def loaded(policies: Any, policy: Any, items: Source | None) -> dict[str, Any]:
    """Return the rules by name, with a policy in place of each path."""
    if not isinstance(policies := {} if policies is None else policies, Mapping):
        raise TypeError(f"policies must map names to rules, not be {type(policies).__name__}")
    given = {str(name): rule for name, rule in policies.items()}
    if taken := given.keys() & {"logging", "uniform", *["policy"] * (policy is not None)}:
        raise ValueError(f"the report has its own {listing(sorted(taken))}: choose another name")
    own = {} if policy is None else {"policy": as_policy(policy, items)}
    return own | {
        name: as_policy(rule, items) if isinstance(rule, Policy | os.PathLike) else rule
        for name, rule in given.items()
    }


class NoSlates(ValueError):
    """A rule gives single arms, where a list for each page is needed."""


class Rules:
    """Makes rules for a log. `arms` gains any that a rule may choose and the log never played."""

    def __init__(self, log: Log, table: Table, taken: list[str], arms: Sequence[Label]) -> None:
        self._log, self._table, self._taken = log, table, taken
        self._logged = distinct(log.arms)
        self.minimizes = False  # whether some policy takes the rewards for costs
        self.arms = {arm: at for at, arm in enumerate(arms)}

    def unplayed(self) -> list[Label]:
        played = set(self._logged)
        return [arm for arm in self.arms if arm not in played]

    def uniform(self) -> Rule:
        positions = np.array([[self.arms[arm] for arm in self._logged]])

        def rule(_: Any, offered: Offered) -> tuple[NDArray[np.intp], Floats]:
            eligible = offered.eligible[:, positions[0]]
            return positions, eligible / np.maximum(eligible.sum(axis=1, keepdims=True), 1)

        return rule

    def of(self, name: str, given: Any) -> Rule:
        if isinstance(given, Policy):
            return self._policy(name, given)
        if callable(given):
            chosen = self._positions(name, self._choices(name, given))
            return lambda rows, _: (chosen[rows, None], np.ones((1, 1)))
        arm = known_label(self._logged)(str(self._label(given)), None)
        if arm is not None:
            return lambda *_: (np.array([[self.arms[arm]]]), np.ones((1, 1)))
        if isinstance(given, str) and os.path.isfile(given):
            return self._policy(name, as_policy(given, self._log.inputs.items))
        raise ValueError(
            f"{given!r} is no policy's file, and none of the log's arms, {listing(self._logged)}"
        )

    def of_pages(self, name: str, given: Any, pages: NDArray[np.intp], slots: int) -> Any:
        """Return a policy's rule, or else each page's arms, with -1 in any slot that is left.

        `pages` has one row of the log for each.
        """
        if isinstance(given, Policy) or (isinstance(given, str) and os.path.isfile(given)):
            return self.of(name, given)
        slates = self._called(given, pages) if callable(given) else [given] * len(pages)
        slates = slates.to_numpy(object) if isinstance(slates, pd.DataFrame) else slates
        is_list = pd.api.types.is_list_like
        if not is_list(slates) or not all(map(is_list, slates := list(slates))):
            raise NoSlates(f"{name} must give a list of arms for each page, the top slot's first")
        if len(slates) != len(pages):
            raise ValueError(f"{name} gave {len(slates):,} lists for {len(pages):,} pages")
        lengths = np.fromiter(map(len, slates), np.intp)
        if not lengths.any():
            raise ValueError(f"{name} gave no arm for any page")
        arms = np.full((len(pages), max(slots, lengths.max())), -1)
        labels = [self._label(arm) for slate in slates for arm in slate]
        arms[np.arange(arms.shape[1]) < lengths[:, None]] = self._positions(name, labels)
        ordered = np.sort(arms, axis=1)
        if (twice := ((np.diff(ordered) == 0) & (ordered[:, 1:] >= 0)).any(axis=1)).any():
            raise ValueError(f"{self._table.place(pages[twice.argmax()])}: {name} repeats an arm")
        return arms

    def _label(self, given: Any) -> Label:
        if isinstance(given, bool | np.bool_):  # which a table has as text, or as 0 and 1
            return next((arm for arm in self._logged if fold(arm) == fold(given)), int(given))
        return checks.label(given)

    def _positions(self, name: str, labels: Sequence[Label]) -> NDArray[np.intp]:
        spelled = known_label(list(self.arms))
        own = {label: spelled(str(label), label) for label in dict.fromkeys(labels)}
        if not set(own.values()) & set(self._logged):
            raise ValueError(
                f"column {self._taken[0]!r} of {self._table.name} has none of "
                f"{'the ' * (name == 'policy')}{name}'s arms, {listing(own)}"
            )
        for arm in own.values():
            self.arms.setdefault(arm, len(self.arms))
        return np.array([self.arms[own[label]] for label in labels])

    def _called(self, function: Callable[[Any], Any], rows: NDArray[np.intp]) -> Any:
        """A function sees every column but the arm, the reward and the like."""
        table = self._table
        names = [name for name in table.columns if name not in self._taken]
        columns = {name: _typed(table, name)[rows] for name in names}
        found = function(pd.DataFrame(columns, index=range(len(rows))))
        is_series = isinstance(found, pd.Series)
        if is_series and found.index.sort_values().equals(pd.RangeIndex(len(rows))):
            return found.sort_index()
        return found

    def _choices(self, name: str, function: Callable[[Any], Any]) -> list[Label]:
        table = self._table
        found = self._called(function, np.arange(table.rows))
        chosen = np.asarray(found, dtype=object)
        if chosen.shape != (table.rows,):
            raise ValueError(
                f"{name} must return an arm for each of {table.rows:,} rows, not {found!r:.60}"
            )
        if gaps := [row for row, arm in enumerate(chosen) if is_missing(arm)]:
            raise ValueError(f"{table.place(gaps[0])}: {name} returned no arm")
        return list(map(self._label, chosen))

    def _policy(self, name: str, policy: Policy) -> Rule:
        """Refuse a policy that cannot fairly be scored on this log."""
        log, table = self._log, self._table
        self.minimizes |= policy._minimizes
        arms = arms_of(policy, log.inputs.items)
        positions = self._positions(name, arms)
        inputs = Inputs.of(policy, table, self._taken, log.inputs.items, learning=False)
        spelled = known_label(arms)
        own = {arm: spelled(str(arm), arm) for arm in self._logged}
        played = np.array([own[arm] for arm in log.arms], dtype=object)
        hashes = fingerprints.row_hashes(Log(log.rows, played, log.rewards, inputs))
        subject = "the policy" if name == "policy" else name
        if fingerprints.has_learned(policy, hashes):
            raise ValueError(
                f"{subject} was trained on rows of {table.name}, so its score there would be too "
                "good: evaluate it on another log, or leave it out to score each row with a "
                "policy fitted on other rows"
            )
        if not policy._notes.keys() & {"logs", "served"}:
            logger.warning(
                f"{subject} was not made by fit: make sure it has not trained on this log"
            )
        return of_policy(policy, inputs, positions)


def _typed(table: Table, name: str) -> Any:
    """Return a column as a data frame has it, or as pandas would read it from text."""
    if not table.is_text:
        own = table.series[name] if name in table.series else table.columns[name].to_pandas()
        return own.infer_objects().array
    if not table.holds_text(name):
        return table.parse(name)[0]
    cells, words = table.values(name), set(map(fold, table.categories(name).categories))
    if words <= {"true", "false"}:
        return table.parse(name)[0] == 1
    is_numbers = not table.holds_lists(name) and holds_numbers(table, name)
    if not is_numbers or has_words(table, name) or words & {"yes", "no"}:
        return pd.Series(cells).mask(cells == "").array
    if ((numbers := table.parse(name)[0]) % 1).any():
        return numbers
    return numbers.astype(np.int64) if np.abs(numbers).max() < 2**53 else cells
