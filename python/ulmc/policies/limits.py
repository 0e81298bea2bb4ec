"""Limits on what a decision may use on average, such as dollars or refusals.

Each limit has a regression of its own for the usage, on the policy's features. Prices are solved on
recent decisions (pricing.py) so that their expected usage meets a target (accounts.py).
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ulmc.features.rows import Rows
from ulmc.models import Revenue
from ulmc.models.base import spec_of
from ulmc.policies.accounts import LONG, Account
from ulmc.policies.pricing import Decisions, Prices, least_usage, solve
from ulmc.support import notices
from ulmc.support.checks import Floats

# The decisions that prices are solved on, and the most choices among them all.
_RECENT, _RECENT_CHOICES, _FEWEST_RECENT = 256, 20_000, 16
_SOLVED_EVERY = 8  # decisions
_FREE_REPORTS = 0.3  # of no usage, which each arm is taken to start with
_SURE = 100  # reports of usage, before a limit is said to be out of reach

# A usage is often 0, and otherwise an amount in any unit.
USAGE = spec_of(Revenue())


class Budget:
    """A policy's accounts, their regressions, and the prices that follow."""

    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        self.cores: dict[str, Any] = {}  # from a name's first report on
        self.limits: dict[str, float] = {}
        self._recent: list[tuple[Floats, Floats, float]] = []
        self.prices = Prices(np.zeros(0), 1.0)
        self.count = 0  # of the decisions that were recorded

    def set_limits(self, limits: dict[str, float]) -> None:
        for name in [*self.accounts, *limits]:
            old = self.accounts.get(name, Account(None))
            if old.limit != limits.get(name):
                self.accounts[name] = replace(
                    old, limit=limits.get(name), debt=0.0, counted=0.0, is_announced=False
                )
        is_same = list(limits) == list(self.limits)
        self.limits = limits
        if is_same:
            self._solve()
        else:
            self._forget_decisions()

    def learn(
        self,
        usages: Sequence[Mapping[str, float]],
        batch: tuple[Any, Rows, Floats, Floats],
        new_core: Callable[[], Any],
    ) -> None:
        """`batch` has the arms' positions, the rows, the weights and the times."""
        arms, rows, weights, times = batch
        for name, account in self.accounts.items():
            used = np.array([usage.get(name, math.nan) for usage in usages])
            if len(known := np.flatnonzero(~np.isnan(used))):
                core = self.cores[name] = self.cores.get(name) or new_core()
                own = rows if len(known) == len(used) else rows[known]
                with notices.muted():
                    core.update_many(arms[known], used[known], own, weights[known], times[known])
                core.free_forgotten()
                account.reports += len(known)
                account.largest = max(account.largest, float(used[known].max()))
            blind = float(weights.sum())
            if name in self.cores:
                blind = self._fill_in(name, used, batch)
                # Rows from before the first decision are a warm start, and not this policy's doing.
                account.add(float(used @ weights), float(weights.sum()), is_charged=self.count > 0)
            was_short = account.unreported < LONG
            account.unreported = account.unreported + blind if blind else 0.0
            if was_short and account.unreported >= LONG and account.limit is not None:
                notices.say(f"the limit on {name!r} {account.problem()}")

    def _fill_in(self, name: str, used: Floats, batch: tuple[Any, Rows, Floats, Floats]) -> float:
        """Put what was to be expected in place of each unknown usage.

        Return the weight of the rows whose arms have never had a report.
        """
        arms, rows, weights, _ = batch
        core = self.cores[name]
        blind = 0.0
        for row in np.flatnonzero(np.isnan(used)):
            question = rows[row], [int(arms[row])], None
            (used[row],) = core.expected_rewards(*question)
            if not core.observations(*question).any():
                blind += float(weights[row])
        return blind

    def usage(self, features: Rows, positions: Any, choices: int) -> Floats:
        """Return a row for each choice, and a column for each limit.

        A little-known usage is taken to be low, as a little-known reward is taken to be high.
        Otherwise a cheap arm that had not been tried would seem as dear as the others for ever.
        """
        found = np.zeros((choices, len(self.limits)))
        as_costs = np.repeat([[-1.0], [0.0]], choices, axis=1)  # values of -1 turn optimism round
        for column, name in enumerate(self.limits):
            if name in self.cores:
                core = self.cores[name]
                least = -core.optimistic_worth(features, positions, as_costs)
                reports = core.observations(features, positions, None)
                found[:, column] = least * reports / (reports + _FREE_REPORTS)
        return found

    def prices_for(self, worth: Floats, usage: Floats, floor: float) -> Prices:
        """With no recent decision, as in a new worker, this one stands for all."""
        if self._recent:
            return self.prices
        return self._solved(Decisions(worth[None], usage[None], np.array([floor])))

    def record(self, worth: Floats, usage: Floats, floor: float) -> None:
        """Take a decision in among the recent ones."""
        self._recent.append((worth, usage, floor))
        # A young policy's beliefs move quickly, so its older decisions say little.
        most = max(min(_RECENT, _RECENT_CHOICES // len(worth), self.count // 8), _FEWEST_RECENT)
        del self._recent[:-most]
        self.count += 1
        # A choice that would use far more than the limit cannot wait for the next turn.
        planned = self.prices.chances(worth, usage) @ usage
        is_urgent = (planned > _SOLVED_EVERY * self._scales(usage)).any()
        if is_urgent or len(self._recent) < _FEWEST_RECENT or self.count % _SOLVED_EVERY == 0:
            self._solve()

    def take_over(self, other: "Budget") -> None:
        """Go on from the recent decisions of the policy that this one replaces."""
        if list(other.limits) == list(self.limits):
            self._recent = other._recent[:]
            self.prices = other.prices
            self.count = other.count
            self._solve()

    def price_list(self) -> dict[str, float]:
        return dict(zip(self.limits, self.prices.prices.tolist(), strict=True))

    def statement(self) -> dict[str, dict[str, Any]]:
        found = {}
        for name, price in self.price_list().items():
            account = self.accounts[name]
            found[name] = {
                "limit": account.limit,
                "mean": account.mean(),
                "price": price,
                "problem": account.problem(),
            }
        return found

    def state(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        header = {
            "accounts": {name: asdict(account) for name, account in self.accounts.items()},
            "limits": self.limits,
            "learned": list(self.cores),
            "count": self.count,
        }
        arrays = {"limits.prices": np.append(*self.prices)}
        for index, core in enumerate(self.cores.values()):
            arrays |= {f"limits.{index}.{name}": values for name, values in core.save().items()}
        rows = (np.append([len(x[0]), x[2]], np.column_stack(x[:2])) for x in self._recent)
        return header, arrays | {"limits.recent": np.concatenate([[], *rows])}

    def restore(
        self, header: dict[str, Any], arrays: dict[str, Floats], new_core: Callable[[], Any]
    ) -> None:
        self.accounts = {name: Account(**saved) for name, saved in header["accounts"].items()}
        self.limits = header["limits"]
        self._forget_decisions()
        self.count = header["count"]
        *prices, softness = arrays["limits.prices"].tolist()
        self.prices = Prices(np.array(prices), softness)
        for index, name in enumerate(header["learned"]):
            prefix = f"limits.{index}."
            own = {key[len(prefix) :]: x for key, x in arrays.items() if key.startswith(prefix)}
            self.cores[name] = new_core()
            self.cores[name].restore(own)
        rest = arrays["limits.recent"].copy()
        while len(rest):
            end = 2 + int(rest[0]) * (1 + len(self.limits))
            table = rest[2:end].reshape(int(rest[0]), -1)
            self._recent.append((table[:, 0], table[:, 1:], float(rest[1])))
            rest = rest[end:]

    def _forget_decisions(self) -> None:
        self._recent = []
        self.prices = Prices(np.zeros(len(self.limits)), 1.0)

    def _scales(self, usage: Floats) -> Floats:
        """A limit of 0 has no size of its own."""
        largest = np.abs(usage).reshape(-1, len(self.limits)).max(axis=0)
        return np.asarray(
            np.maximum(list(self.limits.values()), np.maximum(1e-4 * largest, 1e-100))
        )

    def _solved(self, recent: Decisions) -> Prices:
        targets = np.array([self.accounts[name].target() for name in self.limits])
        return solve(recent, targets, self._scales(recent.usage), self.prices.prices)

    def _solve(self) -> None:
        if not self._recent:
            return
        recent = _stacked(self._recent)
        self.prices = self._solved(recent)
        if self.count % _RECENT == 0:
            self._announce(least_usage(recent))

    def _announce(self, least: Floats) -> None:
        for (name, limit), amount in zip(self.limits.items(), least, strict=True):
            account = self.accounts[name]
            if (
                amount > 1.05 * limit
                and account.debt > 0
                and account.reports >= _SURE
                and not account.is_announced
            ):
                account.is_announced = True
                logging.getLogger("ulmc").warning(
                    f"the limit on {name!r}, {limit:g}, cannot be met: the policy uses as little "
                    f"as it can, about {amount:.3g} a decision"
                )


def _stacked(recent: Sequence[tuple[Floats, Floats, float]]) -> Decisions:
    worths, usages, floors = zip(*recent, strict=True)
    sizes = np.fromiter(map(len, worths), np.intp)
    is_choice = np.arange(sizes.max()) < sizes[:, None]
    worth = np.full(is_choice.shape, -np.inf)
    usage = np.zeros((*is_choice.shape, usages[0].shape[1]))
    worth[is_choice] = np.concatenate(worths)
    usage[is_choice] = np.concatenate(usages)
    return Decisions(worth, usage, np.array(floors))
