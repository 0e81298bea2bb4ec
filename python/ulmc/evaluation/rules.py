"""Turning policies, single arms and functions into rules, which give each arm's probability."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ulmc.features.spelling import fold, is_missing, listing
from ulmc.logs import fingerprints
from ulmc.logs.grouping import Indices
from ulmc.logs.log import Inputs, Log, PolicySource, arms_of, as_policy
from ulmc.logs.offers import Offered
from ulmc.logs.outcomes import Outcomes, Pages
from ulmc.policies.base import engine_of
from ulmc.policies.loading import Policy
from ulmc.support import checks
from ulmc.support.checks import Floats, Label
from ulmc.tables.cells import has_words, holds_numbers
from ulmc.tables.labels import known_label
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

# A rule takes some rows of the log and what they offered. It returns two arrays: the positions of
# the arms that it may choose, and their probabilities. Both broadcast to (rows, those arms).
Rule: TypeAlias = Callable[[Indices, Offered], tuple[Indices, Floats]]
# The same for a policy, which is offered only its own arms and returns only their probabilities.
Asker: TypeAlias = Callable[[Indices, Offered], Floats]
# A user's function, from a data frame of contexts to an arm for each row or a list for each page.
Function: TypeAlias = Callable[[pd.DataFrame], Any]

_FEW_ARMS = 8  # With up to this many arms, each is also scored alone by default.


def of_policy(policy: Policy, ask: Asker, positions: Indices) -> Rule:
    """Return the rule of a policy whose arms are at these positions."""

    def rule(rows: Indices, offered: Offered) -> tuple[Indices, Floats]:
        eligible = offered.eligible[:, positions]
        values = None if offered.values is None else offered.values[:, positions]
        costs = None if offered.costs is None else offered.costs[:, positions]
        if costs is not None and engine_of(policy).settings.minimize:
            costs = -costs  # `Offered` has negated them, and the policy does that itself.
        return positions[None], ask(rows, Offered(eligible, values, costs))

    return rule


def loaded(policies: object, policy: PolicySource | None, has_items: bool) -> dict[str, object]:
    """Return the main policy and the given rules by name, with each path object loaded.

    A string may be an arm or a file, so it is left for `Rules` to resolve.
    """
    policies = {} if policies is None else policies
    if not isinstance(policies, Mapping):
        raise TypeError(f"policies must map names to rules, not be {type(policies).__name__}")
    given = {str(name): rule for name, rule in policies.items()}
    reserved = {"logging", "uniform"} if policy is None else {"logging", "uniform", "policy"}
    if taken := given.keys() & reserved:
        raise ValueError(f"the report has its own {listing(sorted(taken))}: choose another name")
    main = {"ulmc": None} if policy is None else {"policy": as_policy(policy, has_items)}
    return main | {
        name: as_policy(rule, has_items) if isinstance(rule, Policy | os.PathLike) else rule
        for name, rule in given.items()
    }


class NoSlates(ValueError):
    """A rule gives single arms, where a list for each page is needed."""


class Rules:
    """The rules to score on a log.

    In `by_name`, None stands for the cross-fitted policies, and an array for each page's arms.
    `arms` maps each arm to its position. It includes those that only a rule may choose.
    """

    def __init__(self, outcomes: Outcomes, given: dict[str, object], adds_singles: bool) -> None:
        self._outcomes = outcomes
        self._table = outcomes.table
        self._logged = outcomes.arms
        visible = ("time", "unit", "slate")
        self._hidden = [name for role, name in outcomes.names.items() if role not in visible]
        self.minimizes = False  # whether some policy treats the rewards as costs
        self.obstacles: dict[str, str] = {}  # why some policies can get no verdict
        arms = outcomes.items.ids if outcomes.items else outcomes.arms
        self.arms = {arm: position for position, arm in enumerate(arms)}
        singles = {}
        if adds_singles and not outcomes.pages and 1 < len(self._logged) <= _FEW_ARMS:
            singles = {f"always {arm}": arm for arm in self._logged}
        self.singles = list(singles)
        self.by_name: dict[str, Rule | Indices | None] = {"uniform": self._uniform()}
        for name, rule in (given | singles).items():
            self.by_name[name] = None if name == "ulmc" and rule is None else self._of(name, rule)

    def unplayed(self) -> list[Label]:
        played = set(self._logged)
        return [arm for arm in self.arms if arm not in played]

    def _uniform(self) -> Rule:
        positions = np.array([[self.arms[arm] for arm in self._logged]])

        def rule(_: Indices, offered: Offered) -> tuple[Indices, Floats]:
            eligible = offered.eligible[:, positions[0]]
            return positions, eligible / np.maximum(eligible.sum(axis=1, keepdims=True), 1)

        return rule

    def _of(self, name: str, given: object) -> Rule | Indices:
        """Return the rule for a policy, a function, an arm's label or a policy's file."""
        if isinstance(given, Policy):
            return self._policy(name, given)
        is_file = isinstance(given, str) and os.path.isfile(given)
        if self._outcomes.pages and not is_file:
            return self._slates(name, given, self._outcomes.pages)
        if callable(given):
            chosen = self._positions(name, self._choices(name, given))
            return lambda rows, _: (chosen[rows, None], np.ones((1, 1)))
        arm = known_label(self._logged)(str(self._label(given)), None)
        if arm is not None:
            return lambda *_: (np.array([[self.arms[arm]]]), np.ones((1, 1)))
        if is_file:
            return self._policy(name, as_policy(str(given), bool(self._outcomes.items)))
        raise ValueError(
            f"{given!r} is no policy's file, and none of the log's arms, {listing(self._logged)}"
        )

    def _slates(self, name: str, given: Any, pages: Pages) -> Indices:
        """Return each page's arms, with -1 in any empty slot."""
        page_count, slot_count = pages.is_filled.shape
        slates = self._called(given, pages.firsts) if callable(given) else [given] * page_count
        slates = slates.to_numpy(object) if isinstance(slates, pd.DataFrame) else slates
        is_list = pd.api.types.is_list_like
        if is_list(slates):
            slates = list(slates)
        if not is_list(slates) or not all(map(is_list, slates)):
            raise NoSlates(f"{name} must give a list of arms for each page, the top slot's first")
        if len(slates) != page_count:
            raise ValueError(f"{name} gave {len(slates):,} lists for {page_count:,} pages")
        lengths = np.fromiter(map(len, slates), np.intp)
        if not lengths.any():
            raise ValueError(f"{name} gave no arm for any page")
        arms = np.full((page_count, max(slot_count, lengths.max())), -1)
        labels = [self._label(arm) for slate in slates for arm in slate]
        arms[np.arange(arms.shape[1]) < lengths[:, None]] = self._positions(name, labels)
        ordered = np.sort(arms, axis=1)
        has_repeat = ((np.diff(ordered) == 0) & (ordered[:, 1:] >= 0)).any(axis=1)
        if has_repeat.any():
            place = self._table.place(pages.firsts[has_repeat.argmax()])
            raise ValueError(f"{place}: {name} repeats an arm")
        return arms

    def _label(self, given: object) -> Label:
        if isinstance(given, bool | np.bool_):  # A table has these as text, or as 0 and 1.
            return next((arm for arm in self._logged if fold(arm) == fold(given)), int(given))
        return checks.label(given)

    def _positions(self, name: str, labels: Sequence[Label]) -> Indices:
        """Return each label's position in `arms`, adding the labels that are new."""
        find_label = known_label(list(self.arms))
        arm_of = {label: find_label(str(label), label) for label in dict.fromkeys(labels)}
        if not set(arm_of.values()) & set(self._logged):
            subject = "the policy" if name == "policy" else name
            raise ValueError(
                f"column {self._hidden[0]!r} of {self._table.name} has none of "
                f"{subject}'s arms, {listing(arm_of)}"
            )
        for arm in arm_of.values():
            self.arms.setdefault(arm, len(self.arms))
        return np.array([self.arms[arm_of[label]] for label in labels])

    def _called(self, function: Function, rows: Indices) -> Any:
        """Call a user's function on some rows, with every column that is not hidden."""
        table = self._table
        names = [name for name in table.columns if name not in self._hidden]
        columns = {name: _typed(table, name)[rows] for name in names}
        found = function(pd.DataFrame(columns, index=range(len(rows))))
        # A function that sorts or groups the rows returns them in another order.
        is_series = isinstance(found, pd.Series)
        if is_series and found.index.sort_values().equals(pd.RangeIndex(len(rows))):
            return found.sort_index()
        return found

    def _choices(self, name: str, function: Function) -> list[Label]:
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
        outcomes = self._outcomes
        table = self._table
        self.minimizes |= engine_of(policy).settings.minimize
        arms = arms_of(policy, outcomes.items)
        positions = self._positions(name, arms)
        inputs = Inputs.of(policy, table, self._hidden, outcomes.items, learning=False)
        # The policy's fingerprints were made with its labels, so the log's are converted to those.
        find_label = known_label(arms)
        labels = np.array([find_label(str(arm), arm) for arm in self._logged], object)
        log = Log(np.arange(table.rows), labels[outcomes.played], outcomes.rewards, inputs)
        subject = "the policy" if name == "policy" else name
        if fingerprints.has_learned(policy, fingerprints.row_hashes(log)):
            raise ValueError(
                f"{subject} was trained on rows of {table.name}, so its score there would be too "
                "good: evaluate it on another log, or leave it out to score each row with a "
                "policy fitted on other rows"
            )
        if fingerprints.has_learned_batches(policy, log):
            self.obstacles[name] = (
                f"{subject} has learned from these rows, so its score is too good"
            )
        elif not engine_of(policy).notes.keys() & {"logs", "served"}:
            logger.warning(
                f"{subject} was not made by fit: make sure it has not trained on this log"
            )
        return of_policy(policy, partial(inputs.probabilities, policy), positions)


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
