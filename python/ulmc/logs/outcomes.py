"""What a log says of each decision's outcome: its reward, its propensity and its weight."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.logs.log import Inputs
from ulmc.logs.suspicions import drift, leaks, stand_ins
from ulmc.support import checks
from ulmc.support.checks import Floats, Label
from ulmc.tables.notices import counted, logger
from ulmc.tables.reading import Source, read_table
from ulmc.tables.rewards import model_for, read_counts, read_propensities, rewarded
from ulmc.tables.table import Table


class Roles(NamedTuple):
    """The columns that are not features. The propensity may be a number."""

    arm: str
    reward: str
    propensity: str | float | None
    weight: str | None
    time: str | None = None


class Outcomes(NamedTuple):
    table: Table  # of the rows that count
    taken: list[str]  # the table's names for the roles that have a column, in their order
    rewards: Floats
    model: Any
    propensities: Floats | None
    counts: Floats | None
    unrewarded: int

    def warnings(self, inputs: Inputs) -> list[str]:
        """Return what could make a fit to these rows mislead."""
        found = list(leaks(inputs.contexts.columns, self.rewards, self.counts))
        if self.unrewarded > self.table.rows / 100:
            found.append(
                f"leaving out {counted(self.unrewarded, 'row')} without a reward biases the "
                "result, unless they are like the others: if none means 0, give "
                "--default-reward 0"
            )
        return found

    def confounders(self, inputs: Inputs, arms: NDArray[Any]) -> list[str]:
        """Return the signs that the arms did not meet the same kind of rows."""
        codes = pd.factorize(arms)[0]
        found = list(stand_ins(inputs.contexts.columns, codes))
        if self.propensities is None or np.ptp(self.propensities) == 0:
            found += drift(codes, self.rewards, self.counts)
        return found


def read_outcomes(
    source: Source,
    roles: Roles,
    default_reward: float | None,
    model: Any,
    features: Sequence[Label],
) -> Outcomes:
    """Read a log, in which a policy will look for these `features`."""
    if default_reward is not None:
        default_reward = checks.amount("default_reward", default_reward)
    whole = read_table(source, [*(name for name in roles if isinstance(name, str)), *features])
    constant = _constant(roles.propensity, whole)
    asked = roles._replace(propensity=None) if constant else roles
    given = {role: name for role, name in asked._asdict().items() if name is not None}
    names = dict(zip(given, whole.find(*given.values()), strict=True))

    if "weight" in names and (idle := read_counts(whole, names["weight"]) == 0).any():
        if idle.all():
            raise ValueError(f"{whole.name}: every weight in column {names['weight']!r} is 0")
        logger.warning(f"skipped {counted(int(idle.sum()), 'row')} of weight 0")
        whole = whole.take(~idle)
    table, rewards = rewarded(whole, names["reward"], default_reward)
    counts = read_counts(table, names["weight"]) if "weight" in names else None
    propensities = np.full(table.rows, constant) if constant else None
    if "propensity" in names:
        propensities = read_propensities(table, names["propensity"])
    model = model_for(table, names["reward"], rewards, model, counts)
    unrewarded = whole.rows - table.rows
    return Outcomes(table, [*names.values()], rewards, model, propensities, counts, unrewarded)


def _constant(given: Any, table: Table) -> float | None:
    """Return the propensity if it is a number, or text like 0.5 or 1/3 that names no column."""
    if given is None or str(given) in table.columns:
        return None
    with suppress(ValueError, ZeroDivisionError):
        if isinstance(given, str):
            top, _, bottom = given.replace(",", ".").partition("/")
            given = float(top) / float(bottom or 1)
    if isinstance(given, str):
        return None
    if not isinstance(given, Real):
        raise TypeError(f"propensity must be a column's name or a number, not {given!r:.60}")
    if isinstance(given, bool) or not 1 / checks.LARGEST <= float(given) <= 1:
        raise ValueError(f"a propensity must be in (0, 1], not {given}")
    return float(given)
