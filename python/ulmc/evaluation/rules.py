"""Turning policies, single arms and functions into rules, which give each arm's probability."""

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

# A rule takes some rows of the log and what they offered. It returns two arrays: the positions of
# the arms that it may choose, and their probabilities. Both broadcast to (rows, those arms).
Rule: TypeAlias = Callable[[NDArray[np.intp], Offered], tuple[NDArray[np.intp], Floats]]


def of_policy(policy: Policy, inputs: Inputs, positions: NDArray[np.intp]) -> Rule:
    """Return the rule of a policy whose arms are at these positions."""

    def rule(rows: NDArray[np.intp], offered: Offered) -> tuple[NDArray[np.intp], Floats]:
        eligible = offered.eligible[:, positions]
        values = None if offered.values is None else offered.values[:, positions]
        costs = None if offered.costs is None else offered.costs[:, positions]
        if costs is not None and policy._minimizes:
            costs = -costs  # `Offered` has negated them, and the policy does that itself.
        chances = inputs.probabilities(policy, rows, eligible, values=values, costs=costs)
        return positions[None], chances

    return rule


def loaded(policies: Any, policy: Any, items: Source | None) -> dict[str, Any]:
    """Return the given rules by name, with a policy in place of each path object.

    A string may be an arm or a file, so it is left for `Rules` to resolve.
    """
    if policies is None:
        policies = {}
    if not isinstance(policies, Mapping):
        raise TypeError(f"policies must map names to rules, not be {type(policies).__name__}")
    given = {str(name): rule for name, rule in policies.items()}
    reserved = {"logging", "uniform"} if policy is None else {"logging", "uniform", "policy"}
    if taken := given.keys() & reserved:
        raise ValueError(f"the report has its own {listing(sorted(taken))}: choose another name")
    main_policy = {} if policy is None else {"policy": as_policy(policy, items)}
    return main_policy | {
        name: as_policy(rule, items) if isinstance(rule, Policy | os.PathLike) else rule
        for name, rule in given.items()
    }


class NoSlates(ValueError):
    """A rule gives single arms, where a list for each page is needed."""


class Rules:
    """Makes rules for a log.

    `arms` maps each arm to its position. It gains any arm that a rule may choose and the log never
    played. The `taken` columns, of which the arm's is first, are hidden from the rules.
    """

    def __init__(self, log: Log, table: Table, taken: list[str], arms: Sequence[Label]) -> None:
        self._log = log
        self._table = table
        self._taken = taken
        self._logged = distinct(log.arms)
        self.minimizes = False  # whether some policy treats the rewards as costs
        self.arms = {arm: position for position, arm in enumerate(arms)}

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
        """Return the rule for a policy, a function, an arm's label or a policy's file."""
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
        """Return a policy's rule, or else each page's arms, with -1 in any empty slot.

        `pages` has, for each page, the row of the log that gives its context.
        """
        if isinstance(given, Policy) or (isinstance(given, str) and os.path.isfile(given)):
            return self.of(name, given)
        slates = self._called(given, pages) if callable(given) else [given] * len(pages)
        slates = slates.to_numpy(object) if isinstance(slates, pd.DataFrame) else slates
        is_list = pd.api.types.is_list_like
        if is_list(slates):
            slates = list(slates)
        if not is_list(slates) or not all(map(is_list, slates)):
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
        has_repeat = ((np.diff(ordered) == 0) & (ordered[:, 1:] >= 0)).any(axis=1)
        if has_repeat.any():
            place = self._table.place(pages[has_repeat.argmax()])
            raise ValueError(f"{place}: {name} repeats an arm")
        return arms

    def _label(self, given: Any) -> Label:
        if isinstance(given, bool | np.bool_):  # A table has these as text, or as 0 and 1.
            return next((arm for arm in self._logged if fold(arm) == fold(given)), int(given))
        return checks.label(given)

    def _positions(self, name: str, labels: Sequence[Label]) -> NDArray[np.intp]:
        """Return each label's position in `arms`, adding the labels that are new."""
        find_label = known_label(list(self.arms))
        arm_of = {label: find_label(str(label), label) for label in dict.fromkeys(labels)}
        if not set(arm_of.values()) & set(self._logged):
            subject = "the policy" if name == "policy" else name
            raise ValueError(
                f"column {self._taken[0]!r} of {self._table.name} has none of "
                f"{subject}'s arms, {listing(arm_of)}"
            )
        for arm in arm_of.values():
            self.arms.setdefault(arm, len(self.arms))
        return np.array([self.arms[arm_of[label]] for label in labels])

    def _called(self, function: Callable[[Any], Any], rows: NDArray[np.intp]) -> Any:
        """Call a user's function on some rows, with every column that is not hidden."""
        table = self._table
        names = [name for name in table.columns if name not in self._taken]
        columns = {name: _typed(table, name)[rows] for name in names}
        found = function(pd.DataFrame(columns, index=range(len(rows))))
        # A function that sorts or groups the rows returns them in another order.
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
        if missing_rows := [row for row, arm in enumerate(chosen) if is_missing(arm)]:
            raise ValueError(f"{table.place(missing_rows[0])}: {name} returned no arm")
        return list(map(self._label, chosen))

    def _policy(self, name: str, policy: Policy) -> Rule:
        """Return a policy's rule, refusing a policy that has learned from this log."""
        log = self._log
        table = self._table
        self.minimizes |= policy._minimizes
        arms = arms_of(policy, log.inputs.items)
        positions = self._positions(name, arms)
        inputs = Inputs.of(policy, table, self._taken, log.inputs.items, learning=False)
        # The policy's fingerprints were made with its labels, so the log's are converted to those.
        find_label = known_label(arms)
        policy_labels = {arm: find_label(str(arm), arm) for arm in self._logged}
        played = np.array([policy_labels[arm] for arm in log.arms], dtype=object)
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
        series = table.series[name] if name in table.series else table.columns[name].to_pandas()
        return series.infer_objects().array
    if not table.holds_text(name):
        numbers, _ = table.parse(name)
        return numbers
    cells = table.values(name)
    words = set(map(fold, table.categories(name).categories))
    if words <= {"true", "false"}:
        numbers, _ = table.parse(name)
        return numbers == 1
    is_numbers = not table.holds_lists(name) and holds_numbers(table, name)
    if not is_numbers or has_words(table, name) or words & {"yes", "no"}:
        return pd.Series(cells).mask(cells == "").array
    numbers, _ = table.parse(name)
    if (numbers % 1).any():  # There is a fraction, or a NaN for an empty cell.
        return numbers
    # From 2**53, a float loses digits of a whole number, so such a column stays text.
    return numbers.astype(np.int64) if np.abs(numbers).max() < 2**53 else cells
